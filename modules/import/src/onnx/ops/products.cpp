// Converters of matrix products, Einsum among them.
#include <algorithm>
#include <cctype>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

using Reduction = ops::Reduce::Kind;

Results matMul(const Call& node) { return emit(ops::MatMul{}, {node.input(0), node.input(1)}); }

bool isValuePerColumn(const Value& addend) {
  return addend.knownCount() > 1 && addend.knownRank() <= 2 &&
         addend.knownShape()->back() == addend.knownCount();
}

Results gemm(const Call& node) { return generalProduct(node); }

// An operand of Einsum with a label for each axis.
struct Term {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t axisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Value inOrder(const std::string& order) const {
    Ints permutation;
    for (const char label : order) permutation.push_back(axisOf(label));
    return value.transpose(permutation);
  }
  Sizes sizes(const std::string& some) const {
    Sizes result;
    for (const char label : some) result.emplace_back(value.size(axisOf(label)));
    return result;
  }
  Value count(const std::string& some) const {
    return some.empty() ? value.ints({1})
                        : value.list(sizes(some)).reduce(Reduction::Product, {}, true);
  }
};

// The axes under "..." get labels that are no letters, aligned at the last one as in broadcasting.
constexpr int kMostEllipsisAxes = 32;

std::string spellOut(std::string labels, int ellipsisAxes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  for (const char label : labels) {
    require(std::isalpha(static_cast<unsigned char>(label)) != 0,
            "expected letters and at most one '...' in each term of the equation");
  }
  if (dots == std::string::npos) return labels;
  require(ellipsisAxes >= 0 && ellipsisAxes <= kMostEllipsisAxes, "the term '", labels,
          "' does not fit its operand's rank");
  for (int back = 1; back <= ellipsisAxes; ++back) {
    labels.insert(dots, 1, static_cast<char>(kMostEllipsisAxes + 1 - back));
  }
  return labels;
}

// Takes the diagonal wherever a label repeats.
Term withoutRepeats(Term term) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
    const int64_t first = term.axisOf(term.labels[axis]);
    if (first == axis) continue;
    const Value& x = term.value;
    const Value diagonal = countTo(x.size(first)).along(first, x);
    const Value indices = diagonal.expand({x.shape(0, axis), 1, x.shape(axis + 1)});
    term.value = emit(ops::GatherElements{axis}, {x, indices}).squeeze({axis});
    term.labels.erase(axis, 1);
  }
  return term;
}

// Sums over the labels that are not needed any more.
Term keeping(const Term& term, const std::string& needed) {
  Sizes axes;
  std::string labels;
  for (const char label : term.labels) {
    if (needed.find(label) != std::string::npos) {
      labels += label;
    } else {
      axes.emplace_back(term.axisOf(label));
    }
  }
  return {axes.empty() ? term.value : term.value.reduce(Reduction::Sum, axes, false), labels};
}

// Broadcasts the axes with these labels against the other term's.
Term stretched(const Term& term, const Term& other, const std::string& labels) {
  Sizes sizes(term.labels.size(), 1);
  for (const char label : labels) sizes[term.axisOf(label)] = other.value.size(other.axisOf(label));
  return {term.value.expand(sizes), term.labels};
}

Term contract(Term left, Term right, const std::string& needed) {
  left = keeping(left, needed + right.labels);
  right = keeping(right, needed + left.labels);
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char label : left.labels) {
    (!right.has(label) ? rows : needed.find(label) != std::string::npos ? batch : inner) += label;
  }
  for (const char label : right.labels) {
    if (!left.has(label)) columns += label;
  }
  left = stretched(left, right, inner);
  right = stretched(right, left, inner);
  const auto asMatrices = [&](const Term& term, const std::string& down,
                              const std::string& across) {
    const Value ordered = term.inOrder(batch + down + across);
    if (down.size() == 1 && across.size() == 1) return ordered;
    return ordered.reshape({ordered.list(term.sizes(batch)), term.count(down), term.count(across)});
  };
  const Value product =
      emit(ops::MatMul{}, {asMatrices(left, rows, inner), asMatrices(right, inner, columns)});
  return {product.reshape({product.shape(0, std::ssize(batch)), product.list(left.sizes(rows)),
                           product.list(right.sizes(columns))}),
          batch + rows + columns};
}

// With no "->": the ellipsis, then the letters that occur once, in alphabetical order.
std::string impliedOutput(const std::string& inputs) {
  std::string letters;
  for (const char label : inputs) {
    const bool isLetter = std::isalpha(static_cast<unsigned char>(label)) != 0;
    if (isLetter && std::ranges::count(inputs, label) == 1) letters += label;
  }
  std::ranges::sort(letters);
  return "..." + letters;
}

Results einsum(const Call& node) {
  std::string equation = node.word("equation");
  std::erase(equation, ' ');
  constexpr size_t kLongestEquation = 1024;
  require(equation.size() <= kLongestEquation, "expected an equation of at most ", kLongestEquation,
          " characters, found ", equation.size());
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(node.inputs()), "the equation '",
          equation, "' does not have ", node.inputCount(), " operands");

  std::vector<Term> terms;
  int widestEllipsis = 0;
  for (size_t start = 0; start <= inputs.size();) {
    const std::string labels = inputs.substr(start, inputs.find(',', start) - start);
    const Value operand = node.input(terms.size());
    const int ellipsisAxes = labels.find("...") == std::string::npos
                                 ? 0
                                 : node.rank(terms.size()) - (static_cast<int>(labels.size()) - 3);
    widestEllipsis = std::max(widestEllipsis, ellipsisAxes);
    const Term term{operand, spellOut(labels, ellipsisAxes)};
    require(operand.knownRank().value_or(term.labels.size()) == std::ssize(term.labels),
            "the term '", labels, "' does not fit its operand's rank");
    terms.push_back(withoutRepeats(term));
    start += labels.size() + 1;
  }
  const std::string output =
      spellOut(arrow == std::string::npos ? impliedOutput(inputs) : equation.substr(arrow + 2),
               widestEllipsis);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(result, terms[i], needed);
  }
  result = keeping(result, output);
  require(std::ranges::is_permutation(result.labels, output), "the output of '", equation,
          "' repeats a label, or has one that no operand has");
  return result.inOrder(output);
}

// Of the rows from `row` on and these columns, by expansion along the first row.
Value minorOf(const Value& matrices, int64_t row, const Ints& columns) {
  Value sum;
  for (size_t i = 0; i < columns.size(); ++i) {
    Ints others = columns;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
    Value term = matrices.slice(-2, row, row + 1).slice(-1, columns[i], columns[i] + 1);
    if (!others.empty()) term = term * minorOf(matrices, row + 1, others);
    sum = i == 0 ? term : i % 2 == 1 ? sum - term : sum + term;
  }
  return sum;
}

// Sizes are not known here, so a smaller matrix becomes a corner of the largest one's identity.
Results determinant(const Call& node) {
  constexpr int kMostRows = 4;
  const Value x = node.input(0);
  const Value size = x.size(-1);
  // The reshape fails for a larger matrix, which a negative pad would crop.
  const Value rows = minimum(size, kMostRows);
  const Value added = kMostRows - rows;
  const Value padded = emit(ops::Pad{}, {x.reshape({x.shape(0, -2), rows, rows}),
                                         x.list({0, 0, added, added}),
                                         {},
                                         x.ints({-2, -1})});
  const Ints all = identityPermutation(kMostRows);
  const Value numbers = x.ints(all);
  const Value ones =
      combine(Function::And, equal(numbers, numbers.unsqueeze({1})), atMost(size, numbers));
  return minorOf(padded + ones.cast(x.type()), 0, all).squeeze({-2, -1});
}

constexpr OpRow kProductsRows[] = {
    {"Det", 11, determinant, "Matrices of at most 4 rows."},
    {"Einsum", 12, einsum},
    {"Gemm", 1, gemm},
    {"MatMul", 1, matMul},
};

}  // namespace

Value generalProduct(const Call& node) {
  const auto matrix = [&](size_t index, std::string_view transposed) {
    const Value x = node.input(index);
    require(x.knownRank().value_or(2) == 2, "expected a matrix as input ", index, ", found ",
            x.knownShape().value_or(Shape()));
    return node.flag(transposed) ? x.transpose({1, 0}) : x;
  };
  const auto scaled = [](const Value& x, float factor) {
    const DType type = isFloat(x.type()) ? x.type() : DType::Float64;
    return factor == 1 ? x : (x.cast(type) * factor).cast(x.type());
  };
  const Value a = matrix(0, "transA");
  const Value b = matrix(1, "transB");
  const float alpha = node.number("alpha", 1);
  const float beta = node.number("beta", 1);
  const Value c = node.optional(2) && beta != 0 ? scaled(node.input(2), beta) : Value();
  if (c && alpha == 1 && isValuePerColumn(c)) {
    return emit(ops::MatMul{}, {a, b, c.knownRank() == 1 ? c : c.reshape({-1})});
  }
  const Value product = scaled(emit(ops::MatMul{}, {a, b}), alpha);
  return c ? product + c : product;
}

OpRows productOps() { return kProductsRows; }

}  // namespace saker::onnx
