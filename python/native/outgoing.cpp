#include "outgoing.hpp"

#include <deque>

#include "errors.hpp"

namespace shmbroker::python {
namespace {

void warn_of_copy(std::uint64_t size) {
  if (size < large_size) return;
  const char* const text =
      "a message is copied, because a view that can write to it still lives; delete the view before the send";
  if (or_park([&] { return PyErr_WarnEx(from_errors("CopyWarning").ptr(), text, 1); }) != 0)
    throw nb::python_error();
}

Message copy_of(const Message& message, const std::function<Message(std::size_t)>& allocate) {
  std::vector<Message> parts;
  for (const std::span<const std::byte> part : message.parts())
    copy_bytes(parts.emplace_back(allocate(part.size())).writable().data(), part);
  return briefly([&] { return Message::join(parts); });
}

}  // namespace

Outgoing::~Outgoing() {
  if (is_committed_) return;
  const auto give_back = [](Piece& piece) {
    if (piece.source && !piece.is_copy) held_in(piece.source)->give_back(std::move(piece.message));
  };
  try {
    if (!parts_.empty() && whole_.message) {
      std::vector<Message> parts = briefly([&] { return whole_.message.split(); });
      for (std::size_t index = 0; index < parts_.size(); ++index)
        parts_[index].message = std::move(parts[index]);
    }
  } catch (const std::exception&) {  // the session has failed, and the parts are released with the whole
  }
  give_back(whole_);
  std::ranges::for_each(parts_, give_back);
}

void Outgoing::add(nb::handle data, const Allocator* allocator) {
  const Allocate* const one = allocator == nullptr ? nullptr : &allocator->one;
  if (!nb::isinstance<nb::list>(data) && !nb::isinstance<nb::tuple>(data)) [[likely]]
    return stage(whole_, data, one);
  const nb::tuple all(data);  // which no other thread can change
  if (all.size() == 1) return stage(whole_, all[0], one);
  std::deque<Source> sources;
  std::vector<std::size_t> sizes;
  for (const nb::handle part : all) {
    if (allocator != nullptr && held_in(part) == nullptr) sizes.push_back(sources.emplace_back(part).size());
  }
  std::vector<Message> buffers = allocator == nullptr ? std::vector<Message>() : allocator->all(sizes);
  parts_.reserve(all.size());
  std::size_t next = 0;
  for (const nb::handle part : all) {
    Piece& piece = parts_.emplace_back();
    if (allocator == nullptr || held_in(part) != nullptr) {
      stage(piece, part, one);
      continue;
    }
    piece.message = std::move(buffers[next]);
    sources[next++].copy_to(piece.message.writable().data());
  }
  std::vector<Message> messages;
  messages.reserve(parts_.size());
  for (Piece& part : parts_) messages.push_back(std::move(part.message));
  try {
    whole_.message = briefly([&] { return Message::join(messages); });
  } catch (...) {
    for (std::size_t index = 0; index < parts_.size(); ++index)
      parts_[index].message = std::move(messages[index]);
    throw;
  }
}

void Outgoing::stage(Piece& piece, nb::handle data, const Allocate* allocate) {
  HeldMessage* const held = held_in(data);
  if (held == nullptr) {
    if (allocate == nullptr)
      throw nb::type_error("expected a Message; to send bytes as parts, give send() a list");
    Source source(data);
    piece.message = (*allocate)(source.size());
    return source.copy_to(piece.message.writable().data());
  }
  const Use use(*held);
  if (allocate == nullptr) held->require_no_writer("join or split");
  piece.is_copy = held->writable_views() != 0;
  if (piece.is_copy) warn_of_copy(held->message.total_size());
  piece.message = piece.is_copy ? copy_of(held->message, *allocate) : held->take();
  piece.source = nb::borrow(data);
}

void Outgoing::commit() {
  is_committed_ = true;
  if (whole_.source) held_in(whole_.source)->close();
  for (const Piece& part : parts_) {
    if (part.source) held_in(part.source)->close();
  }
}

}  // namespace shmbroker::python
