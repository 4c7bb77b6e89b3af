#pragma once

#include "views.hpp"

namespace shmbroker::python {

/// The inside of shmbroker.Message.
class HeldMessage final : public Viewable {
 public:
  explicit HeldMessage(Message held) : message(std::move(held)) {}

  [[nodiscard]] Bytes bytes() const override { return {message.bytes(), message.is_writable()}; }
  [[nodiscard]] std::vector<std::span<const std::byte>> ranges() const override;

  /// With a Use: the message to pass on, which is a share if there are views. None may be writable. Either
  /// close() or give_back() follows.
  Message take();
  void give_back(Message taken);
  /// Also one that another thread is sending does not come back.
  void release() {
    is_released_ = true;
    close();
  }
  void require_no_writer(std::string_view verb) const;

  Message message;

 private:
  [[noreturn]] void throw_closed() const override;
  void end() noexcept override { message.reset(); }

  bool is_released_ = false;
};

nb::object wrap(Message message);
nb::list wrap_all(std::vector<Message> messages);
/// Null if it is no Message.
HeldMessage* held_in(nb::handle object);

/// The bytes of a bytes-like object, while it lives.
class Source {
 public:
  explicit Source(nb::handle object);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { PyBuffer_Release(&view_); }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(view_.len); }
  void copy_to(std::byte* place);

 private:
  Py_buffer view_{};
  bool is_contiguous_ = true;
};

void copy_bytes(std::byte* place, std::span<const std::byte> bytes);

void bind_message(nb::module_& module);

}  // namespace shmbroker::python
