// Parses with nlohmann-json and yaml-cpp, within the limits that models have.
#include "settings/text_data.hpp"

#include <yaml-cpp/yaml.h>

#include <charconv>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace saker::tasks {
namespace {

// Aliases can repeat a node without end, so each one spends from `budget`.
Json treeOf(const YAML::Node& node, int depth, int64_t& budget) {
  require(depth <= limits::kNesting && --budget >= 0, "its aliases or its nesting go too deep");
  if (node.IsScalar()) return node.Scalar();
  if (node.IsSequence()) {
    Json list = Json::array();
    for (const YAML::Node& item : node) list.push_back(treeOf(item, depth + 1, budget));
    return list;
  }
  if (!node.IsMap()) return nullptr;
  Json map = Json::object();
  for (const auto& item : node) {
    require(!map.contains(item.first.Scalar()), "the key '", item.first.Scalar(),
            "' is given twice");
    map[item.first.Scalar()] = treeOf(item.second, depth + 1, budget);
  }
  return map;
}

}  // namespace

Json parseJson(const std::string& source) {
  const auto checkDepth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    require(depth <= limits::kNesting, "it is nested over ", limits::kNesting, " deep");
    return true;
  };
  try {
    return Json::parse(source, checkDepth, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail("it is not valid JSON: ", reason.substr(reason.find("] ") + 2));
  }
}

Json parseYaml(const std::string& source) {
  try {
    int64_t budget = 4 * std::ssize(source) + 1;
    return treeOf(YAML::Load(source), 0, budget);
  } catch (const YAML::Exception& error) {
    fail("it is not valid YAML: line ", error.mark.line + 1, ": ", error.msg);
  }
}

// It is YAML once its strings have double quotes, between which the escapes are Python's.
Json parsePythonLiteral(std::string_view source) {
  std::string yaml;
  char quote = 0;
  for (size_t i = 0; i < source.size(); ++i) {
    const char letter = source[i];
    if (quote != 0 && letter == '\\' && i + 1 < source.size()) {
      yaml += source[++i] == '\'' ? "'" : std::string{'\\', source[i]};
    } else if (letter == quote || (quote == 0 && (letter == '\'' || letter == '"'))) {
      quote = quote == 0 ? letter : '\0';
      yaml += '"';
    } else {
      yaml += letter == '"' ? "\\\"" : std::string(1, letter);
    }
  }
  return parseYaml(yaml);
}

std::optional<int64_t> wholeNumberIn(const Json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_string()) return {};
  const auto& digits = value.get_ref<const std::string&>();
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number)
                                                                      : std::nullopt;
}

}  // namespace saker::tasks
