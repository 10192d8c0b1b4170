// JSON, YAML and Python's literals, all as one kind of tree.
#pragma once

#include <nlohmann/json.hpp>

namespace saker::tasks {

using Json = nlohmann::json;

Json parseJson(const std::string& source);
// YAML's scalars are all strings.
Json parseYaml(const std::string& source);
// What Python's str() makes of lists and dictionaries, likewise.
Json parsePythonLiteral(std::string_view source);

// A number, or a string that is one.
std::optional<int64_t> wholeNumberIn(const Json& value);

// From a list, from a dictionary between numbers and names, or from a file that holds one.
std::vector<std::string> classNamesIn(const Json& data);

}  // namespace saker::tasks
