// What a program gives to send, request, reply or join, on its way to being one Message.
#pragma once

#include <functional>

#include "message.hpp"

namespace shmbroker::python {

/// Until commit(), its destructor gives each of the program's messages back.
class Outgoing {
 public:
  struct Allocator {
    std::function<Message(std::size_t size)> one;
    std::function<std::vector<Message>(std::span<const std::size_t> sizes)> all;
  };

  Outgoing() = default;
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;
  ~Outgoing();

  /// Once: a Message, a bytes-like object, or a list or tuple of those as parts. Bytes are copied, and so is
  /// a message that a view could change. With no `allocator`, both are errors.
  void add(nb::handle data, const Allocator* allocator);
  Message& message() { return whole_.message; }
  void commit();

 private:
  struct Piece {
    nb::object source{};  // if it is a Message
    Message message{};
    bool is_copy = false;
  };

  using Allocate = std::function<Message(std::size_t size)>;

  static void stage(Piece& piece, nb::handle data, const Allocate* allocate);

  Piece whole_;
  std::vector<Piece> parts_;
  bool is_committed_ = false;
};

}  // namespace shmbroker::python
