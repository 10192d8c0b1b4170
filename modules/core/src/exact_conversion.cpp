// Converts, and compares each element with what it was.
#include "core/exact_conversion.hpp"

#include <limits>

namespace saker {

HostTensor convertedExactly(const HostTensor& values, DType type) {
  if (isFloat(type) || type == values.type()) return values.converted(type);
  static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold every integer");
  const HostTensor source = values.converted(computedAs(values.type()));
  HostTensor result = source.converted(type);
  withType(source.type(), [&]<class From>(From) {
    withType(type, [&]<class To>(To) {
      const std::span before = source.values<const From>();
      const std::span after = result.values<const To>();
      for (size_t i = 0; i < before.size(); ++i) {
        if (static_cast<long double>(before[i]) == static_cast<long double>(after[i])) continue;
        fail("element ", i, " is ", +before[i], ", expected ", type, ": a whole number from ",
             +std::numeric_limits<To>::lowest(), " to ", +std::numeric_limits<To>::max());
      }
    });
  });
  return result;
}

}  // namespace saker
