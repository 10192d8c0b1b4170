# Sets SAKER_PYTHON to a Python that has scripts/requirements/test.txt: the one named in the
# environment, else the one that scripts/setup.sh installs. It is false where there is neither.

if(DEFINED ENV{SAKER_PYTHON})
  set(SAKER_PYTHON $ENV{SAKER_PYTHON})
endif()
set(user_cache $ENV{XDG_CACHE_HOME})
if(NOT user_cache)
  set(user_cache $ENV{HOME}/.cache)
endif()
if(EXISTS ${user_cache}/saker-tools/venv/test.installed)
  find_program(SAKER_PYTHON python PATHS ${user_cache}/saker-tools/venv/bin NO_DEFAULT_PATH)
endif()
if(NOT SAKER_PYTHON)
  message(STATUS "No Python for the tests that need one: run scripts/setup.sh test")
endif()
