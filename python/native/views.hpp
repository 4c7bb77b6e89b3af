// Views: how the bytes of a message or a region reach Python.
//
// Whoever gets a pointer gets a reference to a Lease, and the bytes stay for as long as that lives. Its life
// counts, and not the release of a buffer, because some libraries release the buffer and keep the pointer.
#pragma once

#include "guarded.hpp"

namespace shmbroker::python {

/// An object with the buffer protocol.
class Viewable : public Guarded {
 public:
  ~Viewable() override { forget_views(); }

  struct Bytes {
    std::span<const std::byte> span;
    bool is_writable;
  };
  /// The caller has a Use.
  [[nodiscard]] virtual Bytes bytes() const = 0;
};

class Lease {
 public:
  Lease(nb::handle owner, Viewable& object, Viewable::Bytes bytes);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { object_.remove_view(bytes_.is_writable); }

  [[nodiscard]] Viewable& object() const { return object_; }
  [[nodiscard]] const Viewable::Bytes& bytes() const { return bytes_; }
  /// For one whose users have all been made read-only.
  void freeze();

 private:
  nb::object owner_;
  Viewable& object_;
  Viewable::Bytes bytes_;
};

/// The caller has a Use of `object`, which is the inside of `owner`.
nb::object make_lease(nb::handle owner, Viewable& object, Viewable::Bytes bytes);

/// Binds Viewable and Lease.
void bind_views(nb::module_& module);

}  // namespace shmbroker::python
