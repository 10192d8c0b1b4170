# What pip installs beside the package's Python files: the extension, lib/ and bin/.

set_target_properties(saker_python saker_dnn saker PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET saker_python PROPERTY INSTALL_RPATH $ORIGIN/lib)
set_property(TARGET saker PROPERTY INSTALL_RPATH $ORIGIN/../lib)
# A wheel holds no symbolic links, so the library has one name.
set_property(TARGET saker_dnn PROPERTY VERSION)

install(TARGETS saker_python LIBRARY DESTINATION saker)
install(TARGETS saker_dnn LIBRARY DESTINATION saker/lib NAMELINK_SKIP)
install(TARGETS saker RUNTIME DESTINATION saker/bin)
if(SAKER_HAS_CUDA)
  set_property(TARGET saker_cuda PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS saker_cuda LIBRARY DESTINATION saker/lib)
endif()
