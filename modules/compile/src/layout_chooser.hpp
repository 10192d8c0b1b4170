// Chooses where a value lies: inside the concat or the output that it ends up in, or in a buffer of
// its own with the order of axes that causes the fewest copies.
#pragma once

#include "placed_graph.hpp"

namespace saker {

class LayoutChooser {
 public:
  // Makes the buffers of the static outputs and concats.
  LayoutChooser(const PlacedGraph& placed, Plan& plan);

  // The place for a static value that is written under `rule`. `natural` wins ties.
  Operand choose(ValueId value, const OperandRule& rule, const Layout& natural,
                 Precision precision);
  // The same for a reshape that needs a copy, which must be able to write the place as `shape`.
  Operand chooseReshaped(ValueId value, DType stored, const Shape& shape);
  // The packed layout that suits the value's readers best.
  Layout bestOwnLayout(ValueId value, const Layout& natural) const;

  const Operand& concatPlace(ValueId value) const { return *concatPlaces_[value]; }
  // Where the concat's input numbered `part` belongs in `whole`.
  Operand partOf(const PlacedNode& concat, size_t part, const Operand& whole) const;
  // The views that a view node makes of `input`; none if it needs a copy.
  std::vector<Operand> viewsOf(const PlacedNode& node, const Operand& input) const;

  Operand newBuffer(Device device, const Layout& layout);

 private:
  // The next link on a value's way into a concat or an output.
  struct Home {
    std::optional<size_t> output;
    PlacedValue::Use use{};
    int distance = 0;  // in views
  };

  void findHomes();
  bool isHomeOf(ValueId value, size_t node, size_t input) const;
  std::optional<Operand> destination(ValueId value) const;
  std::optional<Operand> inverse(const PlacedNode& view, const Operand& result) const;
  std::vector<Layout> ownLayouts(ValueId value, const Layout& natural) const;
  template <class Accepts>
  Operand cheapest(ValueId value, const Layout& natural, Accepts accepts);

  double ruleCost(const OperandRule& rule, const Operand& operand, Precision precision) const;
  double readCost(ValueId value, const Operand& operand, int depth) const;
  double writeCost(ValueId value, const Operand& operand, int depth) const;

  const PlacedGraph& placed_;
  Plan& plan_;
  std::vector<std::optional<Home>> homes_;
  std::vector<std::optional<Operand>> concatPlaces_;
  std::vector<Ints> partStarts_;  // by a concat's value: where each part begins on the axis
};

}  // namespace saker
