// Lets a wrapper call the library's function that it hides.
#pragma once

#include <dlfcn.h>

template <class Function>
Function* nextDefinition(const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}
