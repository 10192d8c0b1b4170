// DLPack's table of C functions, through which a library's tensors come and go without Python code.
#pragma once

#include <saker/inference.hpp>

#include "arrays.hpp"

namespace saker::python {

// As Engine::run on the tensor's current stream. `table` is its type's __dlpack_c_exchange_api__,
// and the results are of that library.
nb::list runExchanged(const Engine& engine, nb::handle table, nb::handle input,
                      const std::vector<std::string>& names);

}  // namespace saker::python
