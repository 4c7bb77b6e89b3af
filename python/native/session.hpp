#pragma once

#include <memory>
#include <numeric>

#include "errors.hpp"
#include "message.hpp"

namespace shmbroker::python {

/// The inside of shmbroker.Session. That is thread-safe, so a call takes a reference in place of a turn.
class HeldSession {
 public:
  HeldSession(nb::handle name, const nb::dict& options);

  /// Each reference has to end with the GIL held.
  [[nodiscard]] std::shared_ptr<Session> open() const;
  void close() { const auto last = std::move(session_); }

 private:
  std::shared_ptr<Session> session_;
};

/// What a sender, a receiver and a region have in common.
template <class Inside, class Base = Guarded>
class HeldEnd : public Base {
 public:
  ~HeldEnd() override {
    if (!this->is_inherited()) without_gil([&] { inside.close(); });
  }

  Inside inside;

  template <class Type>
  static void bind(Type& type) {
    using Self = typename Type::Type;
    type.def(
            "close", [](Self& self) { self.close(); }, "Closes it. A thread that waits in it gets Closed.")
        .def_prop_ro("closed", [](const Self& self) { return self.is_closed(); })
        .def(
            "interrupt", [](Self& self) { self.is_closed() ? void() : self.inside.interrupt(); },
            "Ends each wait of this object with Interrupted, until resume(). Any thread may call it.")
        .def(
            "resume", [](Self& self) { self.is_closed() ? void() : self.inside.resume(); },
            "Undoes interrupt().")
        .def("fileno", getter<Self>(&Inside::fd),
             "A descriptor for select, which is readable while a call with no time-out may succeed.");
  }

  template <class Self, class Get>
  static auto getter(Get get) {
    return [get](Self& self) {
      const Use use(self);
      return briefly([&] { return (self.inside.*get)(); });
    };
  }

 protected:
  void end() noexcept override {
    without_gil([&] { inside.close(); });
  }
  void end_wait() noexcept override { inside.interrupt(); }
  [[noreturn]] void throw_closed() const override {
    throw Error(Errc::closed, "this object or its session was closed; open another");
  }
};

/// Of a Session or a Sender.
template <class Allocator, class Wait>
Message allocate_from(Allocator& allocator, std::size_t size, std::size_t alignment, Wait wait) {
  Message message;
  const Status status = wait([&](std::optional<Timeout> timeout) {
    auto result =
        allocator.try_allocate(size, std::align_val_t{alignment}, timeout.value_or(Timeout::never()));
    message = std::move(*result);
    return result.status();
  });
  if (status == Status::timeout) throw Error(Errc::timeout, allocator.explain_shortage());
  require(status, "memory");
  return message;
}

/// The parts of one message. It holds none while it waits, or senders could each wait for the other's.
template <class Allocator, class Wait>
std::vector<Message> allocate_parts_from(Allocator& allocator, std::span<const std::size_t> sizes,
                                         Wait wait) {
  // The whole may fit where the parts, each rounded up, do not.
  constexpr int most_rounds = 100;
  std::vector<Message> parts;
  for (int round = 0; round < most_rounds && sizes.size() > 1; ++round) {
    const Status status = wait([&](std::optional<Timeout>) {
      while (parts.size() < sizes.size()) {
        auto part =
            allocator.try_allocate(sizes[parts.size()], std::align_val_t{64}, std::chrono::seconds(0));
        if (!part) return part.status() == Status::timeout ? Status::ok : part.status();
        parts.push_back(std::move(*part));
      }
      return Status::ok;
    });
    require(status, "memory");
    if (parts.size() == sizes.size()) return parts;
    parts.clear();
    allocate_from(allocator, std::reduce(sizes.begin(), sizes.end()), 64, wait);
  }
  for (const std::size_t size : sizes) parts.push_back(allocate_from(allocator, size, 64, wait));
  return parts;
}

Message allocate_in(Session& session, std::size_t size, std::size_t alignment, Seconds timeout);
std::vector<Message> allocate_parts_in(Session& session, std::span<const std::size_t> sizes, Seconds timeout);

void bind_session(nb::module_& module);
void bind_sender(nb::module_& module);
void bind_receiver(nb::module_& module);
void bind_region(nb::module_& module);
void bind_node(nb::module_& module);
void bind_recording(nb::module_& module);

}  // namespace shmbroker::python
