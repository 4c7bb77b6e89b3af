#include <nanobind/stl/optional.h>

#include "options.hpp"
#include "session.hpp"

namespace shmbroker::python {
namespace {

nb::list to_list(std::span<const ReleasedBlock> blocks) {
  nb::list list;
  for (const ReleasedBlock& block : blocks) list.append(nb::make_tuple(block.offset, block.size, block.hint));
  return list;
}

class HeldRegion final : public HeldEnd<Region, Viewable> {
 public:
  HeldRegion(const HeldSession& session, nb::handle size, const nb::dict& options) {
    const std::uint64_t bytes = to_size(size);
    const auto given = to_options<RegionOptions>(options);
    const auto open = session.open();
    const auto gather = [this](std::span<const ReleasedBlock> blocks) {
      returned_.assign(blocks.begin(), blocks.end());
    };
    inside = without_gil([&] { return open->create_region(bytes, gather, given); });
    bytes_ = inside.bytes();
  }

  [[nodiscard]] Bytes bytes() const override { return {bytes_, true}; }
  [[nodiscard]] std::vector<std::span<const std::byte>> ranges() const override { return {bytes_}; }

  nb::list poll(Seconds timeout) {
    Use use(*this, timeout);
    const Status status = use.wait([&](std::optional<Timeout> rest) {
      return inside.poll(rest.value_or(Timeout::never())) == 0 ? Status::timeout : Status::ok;
    });
    if (status != Status::timeout) require(status, "a block");
    return to_list(std::exchange(returned_, {}));
  }

  void remove() {
    is_removing_ = true;
    close();
  }

 private:
  void end() noexcept override {
    const bool removes = is_removing_;
    without_gil([&] { removes ? inside.remove() : inside.close(); });
  }

  std::span<const std::byte> bytes_;
  std::vector<ReleasedBlock> returned_;
  bool is_removing_ = false;
};

}  // namespace

void bind_region(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  nb::class_<HeldRegion, Viewable> type(module, "Region");
  HeldRegion::bind(type);
  type.def(nb::init<const HeldSession&, nb::handle, nb::dict>(), "session"_a, "size"_a, "options"_a)
      .def("__len__", [](const HeldRegion& self) { return self.bytes().span.size(); })
      .def(
          "message",
          [](HeldRegion& self, std::size_t offset, std::size_t size, std::uint64_t hint) {
            const Use use(self);
            return wrap(briefly([&] { return self.inside.message(offset, size, hint); }));
          },
          "offset"_a, "size"_a, "hint"_a = 0,
          "A message of those bytes. Leave them alone until poll gives them.")
      .def("_poll", &HeldRegion::poll, "timeout"_a.none())
      .def("_outstanding",
           [](HeldRegion& self) {
             return to_list(HeldRegion::getter<HeldRegion>(&Region::outstanding)(self));
           })
      .def_prop_ro("is_resumed", HeldRegion::getter<HeldRegion>(&Region::is_resumed),
                   "Whether an earlier creator had it.")
      .def("remove", &HeldRegion::remove, "Closes it, and ends a named region of a persistent session too.");
}

}  // namespace shmbroker::python
