// Lists of class names, in the forms that data sets and frameworks give them.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/letters.hpp"
#include "import/files.hpp"
#include "import/first_text_error.hpp"
#include "saker/predictor.hpp"
#include "settings/text_data.hpp"

namespace saker {
namespace tasks {
namespace {

using NameList = std::vector<std::string>;

// COCO's categories 0 to 90, of which eleven are unused.
constexpr const char* kCoco =
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,"
    "couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,"
    "microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,"
    "toothbrush";

constexpr const char* kVoc =
    "background,aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,dining table,dog,horse,"
    "motorbike,person,potted plant,sheep,sofa,train,tv monitor";

// The keys and the headings of columns that hold names, the best first, and numbers.
constexpr std::array kNameKeys{"display_name", "displayname", "name",          "class_name",
                               "classname",    "label_name",  "labelname",     "label",
                               "class",        "category",    "category_name", "names",
                               "description"};
constexpr std::array kNumberKeys{"index",       "idx",      "id",          "class_id", "classid",
                                 "class_index", "label_id", "category_id", "number",   "no"};

std::string trimmed(std::string_view word) {
  for (const std::string_view space : {" ", "\t", "\u00A0", "\u200B"}) {
    if (word.starts_with(space))
      return trimmed(word.substr(
          std::max(space.size(), std::min(word.find_first_not_of(" \t"), word.size()))));
    if (word.ends_with(space))
      return trimmed(
          word.substr(0, std::min(word.size() - space.size(), word.find_last_not_of(" \t") + 1)));
  }
  return std::string(word);
}

NameList splitAt(std::string_view list, char separator) {
  NameList parts;
  while (!list.empty()) parts.emplace_back(takeUntil(list, separator));
  return parts;
}

// Names that come with their numbers, in any order and with gaps.
class NumberedNames {
 public:
  void add(int64_t number, std::string name) {
    constexpr int64_t kMostClasses = 1 << 20;
    require(number >= 0 && number < kMostClasses, "expected a class from 0 to ", kMostClasses - 1,
            ", found ", number, " for '", name, "'");
    require(numbers_.insert(number).second, "class ", number, " is named twice, the second time '",
            name, "'");
    if (number >= std::ssize(names_)) names_.resize(number + 1);
    names_[number] = std::move(name);
  }
  const NameList& list() const { return names_; }

 private:
  NameList names_;
  std::set<int64_t> numbers_;
};

template <size_t kCount>
const Json* firstOf(const Json& entry, const std::array<const char*, kCount>& keys) {
  for (const char* key : keys) {
    if (entry.contains(key)) return &entry.at(key);
  }
  return nullptr;
}

// Keras gives ImageNet's as a pair of the synset and the name.
std::string nameIn(const Json& entry) {
  if (entry.is_string()) return entry.get<std::string>();
  if (entry.is_number()) return entry.dump();
  if (entry.is_null()) return "";
  if (entry.is_array() && entry.size() == 2) return nameIn(entry[1]);
  const Json* name = firstOf(entry, kNameKeys);
  if (name == nullptr) fail("expected a class's name, found ", entry.dump().substr(0, 60));
  return nameIn(*name);
}

bool isSynset(std::string_view word) {
  return word.size() == 9 && word[0] == 'n' &&
         word.find_first_not_of("0123456789", 1) == std::string::npos;
}

// Lines that were pasted from a program's list have quotes and commas.
NameList unquoted(const NameList& lines) {
  NameList names;
  for (std::string_view line : lines) {
    if (line.ends_with(',')) line.remove_suffix(1);
    const bool isQuoted = line.size() >= 2 && (line[0] == '"' || line[0] == '\'') &&
                          line.find(line[0], 1) == line.size() - 1;
    if (!isQuoted) return lines;
    names.emplace_back(line.substr(1, line.size() - 2));
  }
  return names;
}

// A blank line is a class without a name, unless it follows a comment or ends the file.
NameList namesOnLines(const std::string& source) {
  NameList names;
  bool afterComment = false;
  for (const std::string& line : splitAt(source, '\n')) {
    std::string name = trimmed(line);
    afterComment = name.starts_with('#') || (afterComment && name.empty());
    if (!afterComment) names.push_back(std::move(name));
  }
  while (!names.empty() && names.back().empty()) names.pop_back();
  // Lines may begin with a synset, or with their class, as in "0 person" and "0: person".
  NameList synsets;
  NumberedNames numbered;
  std::vector<std::pair<int64_t, std::string>> pairs;
  size_t count = 0;
  for (const std::string& line : names) {
    if (line.empty()) continue;
    ++count;
    const size_t end = std::min(line.find_first_of(" \t:,"), line.size());
    const std::string key = line.substr(0, end);
    const std::string rest = trimmed(
        std::string_view(line).substr(std::min(line.find_first_not_of(" \t:,", end), line.size())));
    if (isSynset(key)) synsets.push_back(rest.empty() ? key : rest);
    if (const auto number = wholeNumberIn(key); number && !rest.empty())
      pairs.emplace_back(*number, rest);
  }
  if (synsets.size() == count) return synsets;
  // Names such as "30 km/h" begin with numbers too, which do not count up from the first class.
  const bool countsUp =
      count > 0 && pairs.size() == count && pairs[0].first <= 1 &&
      pairs.back().first < 2 * std::ssize(pairs) &&
      std::ranges::adjacent_find(pairs, std::greater_equal(),
                                 &decltype(pairs)::value_type::first) == pairs.end();
  if (!countsUp) return unquoted(names);
  for (const auto& [number, name] : pairs) numbered.add(number, name);
  return numbered.list();
}

using CsvRows = std::vector<NameList>;

// Without its empty rows and comments.
CsvRows parseCsv(std::string_view source, char separator) {
  CsvRows rows(1, NameList(1));
  bool isQuoted = false;
  for (size_t i = 0; i < source.size(); ++i) {
    std::string& cell = rows.back().back();
    const char letter = source[i];
    if (letter == '"' && isQuoted && source.substr(i + 1).starts_with('"')) {
      cell += source[++i];
    } else if (letter == '"' && (isQuoted || trimmed(cell).empty())) {
      isQuoted = !isQuoted;
    } else if (isQuoted || (letter != separator && letter != '\n')) {
      cell += letter;
    } else if (letter == separator) {
      rows.back().emplace_back();
    } else {
      rows.emplace_back(1);
    }
  }
  require(!isQuoted, "a quote in row ", rows.size(), " is never closed");
  for (NameList& row : rows) {
    std::ranges::transform(row, row.begin(), trimmed);
    while (!row.empty() && row.back().empty()) row.pop_back();
  }
  std::erase_if(rows, [](const NameList& row) {
    return row.empty() || (row[0].starts_with('#') && row.size() == 1);
  });
  return rows;
}

// The separator is the one that most lines have outside quotes.
CsvRows rowsOfCsv(std::string_view source) {
  if (source.starts_with("sep=") && source.size() > 5) return parseCsv(source.substr(5), source[4]);
  const auto rowsWith = [&](char separator) {
    bool isQuoted = false;
    bool isCounted = false;
    int rows = 0;
    for (const char letter : source) {
      isQuoted = letter == '"' ? !isQuoted : isQuoted;
      if (!isQuoted && letter == separator && !std::exchange(isCounted, true)) ++rows;
      if (!isQuoted && letter == '\n') isCounted = false;
    }
    return rows;
  };
  return parseCsv(source, std::ranges::max(std::array{'\t', ';', '|', ','}, {}, rowsWith));
}

NameList namesInCsv(const std::string& source) {
  CsvRows rows = rowsOfCsv(source);
  const auto columnOf = [](const NameList& row, std::span<const char* const> keys,
                           const auto& fits) -> std::optional<size_t> {
    for (const char* key : keys) {
      for (size_t column = 0; column < row.size(); ++column) {
        std::string heading = inLowerCase(row[column]);
        std::ranges::replace(heading, ' ', '_');
        if (heading == key && fits(column)) return column;
      }
    }
    return {};
  };
  const auto any = [](size_t /*column*/) { return true; };
  // A title may stand above the headings.
  const auto isWide = [](const NameList& row) { return row.size() > 1; };
  auto first = std::ranges::find_if(rows, isWide);
  if (first == rows.end() || !columnOf(*first, kNameKeys, any)) first = rows.begin();
  NameList headings;
  if (first != rows.end() && columnOf(*first, kNameKeys, any)) {
    headings = *first;
    rows.erase(rows.begin(), first + 1);
  }
  require(!rows.empty(), "it has no rows of classes");
  const auto holdsNumbers = [&](size_t column) {
    return std::ranges::all_of(rows, [&](const NameList& row) {
      return column < row.size() && wholeNumberIn(row[column]);
    });
  };
  if (headings.empty() && rows.size() == 1 && !holdsNumbers(0)) return rows[0];

  const size_t width = std::ranges::max(rows, {}, &NameList::size).size();
  std::optional<size_t> names = columnOf(headings, kNameKeys, std::not_fn(holdsNumbers));
  if (!names) names = columnOf(headings, kNameKeys, any);
  std::optional<size_t> numbers = columnOf(headings, kNumberKeys, any);
  const auto holdsKeys = [&](size_t column) {
    return std::ranges::all_of(rows, [&](const NameList& row) {
      return isSynset(row[column]) || row[column].starts_with("/");
    });
  };
  if (headings.empty()) {
    require(
        width <= 2, "it has ", width,
        " columns and no headings; expected one named 'name', and 'id' if the rows are numbered");
    names = width == 2 && !holdsNumbers(1) ? 1 : 0;
    require(width == 1 || holdsNumbers(1 - *names) || holdsKeys(0),
            "cannot tell which column has the names; expected one with the heading 'name'");
  }
  if (!numbers && width == 2 && holdsNumbers(1 - *names) &&
      (headings.empty() || headings[0].empty() || columnOf(headings, kNameKeys, holdsNumbers))) {
    numbers = 1 - *names;
  }
  // Ids that are no numbers, such as synsets, leave the rows to count.
  if (numbers && std::ranges::none_of(rows, [&](const NameList& row) {
        return *numbers < row.size() && wholeNumberIn(row[*numbers]);
      })) {
    numbers.reset();
  }
  NumberedNames list;
  for (int64_t place = 0; NameList & row : rows) {
    row.resize(std::max(width, headings.size()));
    const std::optional<int64_t> number = numbers ? wholeNumberIn(row[*numbers]) : place++;
    if (!number)
      fail("expected a number for the class '", row[*names], "', found '", row[*numbers], "'");
    list.add(*number, row[*names]);
  }
  return list.list();
}

// TensorFlow's has items with `id`, and Caffe's with `label`.
NameList namesInLabelMap(const std::string& source) {
  using google::protobuf::io::Tokenizer;
  google::protobuf::io::ArrayInputStream stream(source.data(), static_cast<int>(source.size()));
  FirstTextError error;
  Tokenizer tokens(&stream, &error);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  NumberedNames list;
  Json item;
  std::string field;
  int depth = 0;
  while (tokens.Next()) {
    const Tokenizer::Token& token = tokens.current();
    const bool isValue = depth == 1 && tokens.previous().text == ":";
    if (token.text == "{") {
      require(++depth > 1 || field == "item", "line ", token.line + 1,
              ": expected an item, found '", field, "'");
    } else if (token.text == "}" && --depth == 0) {
      const auto number = wholeNumberIn(item.contains("id") ? item["id"] : item["label"]);
      item.erase("label");
      require(number && firstOf(item, kNameKeys) != nullptr, "line ", token.line + 1,
              ": the item lacks its id or its name");
      list.add(*number, nameIn(std::exchange(item, {})));
    } else if (isValue) {
      std::string value = token.text;
      if (token.type == Tokenizer::TYPE_STRING) Tokenizer::ParseString(token.text, &value);
      item[field] = value;
    } else if (token.type == Tokenizer::TYPE_IDENTIFIER) {
      field = token.text;
    }
  }
  require(error.description().empty(), error.description());
  require(depth == 0, "its braces do not match");
  return list.list();
}

// The ending tells, and for others the first line that is no comment.
NameList namesInText(const std::string& source, const std::string& ending) {
  std::string opening;
  bool hasNamesKey = false;
  for (const std::string& line : splitAt(source, '\n')) {
    if (opening.empty() && !trimmed(line).starts_with('#')) opening = trimmed(line);
    hasNamesKey |= line.starts_with("names:");
  }
  require(!opening.empty(), "it has no names");
  if (ending == ".json") return classNamesIn(parseJson(source));
  if (ending == ".yaml" || ending == ".yml" || hasNamesKey) return classNamesIn(parseYaml(source));
  if (ending == ".csv" || ending == ".tsv") return namesInCsv(source);
  std::erase(opening, ' ');
  if (ending == ".pbtxt" || ending == ".prototxt" || opening.starts_with("item{"))
    return namesInLabelMap(source);
  const bool isLiteral = opening.starts_with('{') || opening == "[" || opening.starts_with("[\"") ||
                         opening.starts_with("['");
  return isLiteral ? classNamesIn(parsePythonLiteral(source)) : namesOnLines(source);
}

}  // namespace

std::vector<std::string> classNamesIn(const Json& data) {
  constexpr std::array kListKeys{"names",       "id2label",    "categories", "classes",
                                 "class_names", "label_names", "labels",     "label2id"};
  if (const Json* list = firstOf(data, kListKeys); list != nullptr && list->is_structured()) {
    NameList names = classNamesIn(*list);
    const auto count = data.contains("nc") ? wholeNumberIn(data.at("nc")) : std::nullopt;
    require(count.value_or(std::ssize(names)) == std::ssize(names), "it has ", names.size(),
            " names, but its nc is ", count.value_or(0));
    return names;
  }
  require(data.is_structured(), "expected a list or a dictionary of names");
  NumberedNames list;
  for (const auto& item : data.items()) {
    const Json& value = item.value();
    const Json* own = data.is_array() ? firstOf(value, kNumberKeys) : nullptr;
    const auto number =
        own != nullptr && wholeNumberIn(*own) ? wholeNumberIn(*own) : wholeNumberIn(item.key());
    // From names to numbers, the names may be numbers too.
    if (data.is_object() && (value.is_number_integer() || (!number && wholeNumberIn(value)))) {
      list.add(*wholeNumberIn(value), item.key());
      continue;
    }
    require(number.has_value(), "expected 'names', or classes with their numbers; found the key '",
            item.key(), "'");
    list.add(*number, nameIn(value));
  }
  return list.list();
}

}  // namespace tasks

std::vector<std::string> readClassNames(const std::string& path) {
  std::error_code ignored;
  if ((path == "coco" || path == "coco-91" || path == "voc") &&
      !std::filesystem::is_regular_file(path, ignored)) {
    std::vector<std::string> names =
        tasks::splitAt(path == "voc" ? tasks::kVoc : tasks::kCoco, ',');
    if (path == "coco") std::erase(names, "");
    return names;
  }
  return withContext(
      [&] { return text("'", path, "'"); },
      [&] {
        const std::string source = plainText(readFile(path));
        require(printable(source, "\n\t").size() == source.size(),
                "it has control characters or bytes that are not UTF-8; save it as UTF-8");
        auto names =
            tasks::namesInText(source, inLowerCase(std::filesystem::path(path).extension()));
        require(!names.empty(), "it has no names");
        return names;
      });
}

}  // namespace saker
