#include "client/c/handles.hpp"

using namespace shmbroker::c;  // NOLINT(google-build-using-namespace)

void shmb_message_release(shmb_message* message) {
  if (message != nullptr) inside(message).reset();
}

bool shmb_message_is_empty(const shmb_message* message) { return message == nullptr || !inside(message); }

size_t shmb_message_size(const shmb_message* message) {
  return message == nullptr ? 0 : inside(message).size();
}

const void* shmb_message_data(const shmb_message* message) {
  const void* data = nullptr;
  guarded([&] { data = inside(message).bytes().data(); });
  return data;
}

void* shmb_message_writable(shmb_message* message) {
  void* data = nullptr;
  guarded([&] { data = inside(message).writable().data(); });
  return data;
}

unsigned shmb_message_redeliveries(const shmb_message* message) {
  return message == nullptr ? 0 : inside(message).redeliveries();
}

shmb_status shmb_message_acknowledge(shmb_message* message) {
  return guarded([&] { inside(message).acknowledge(); });
}

shmb_status shmb_message_shrink(shmb_message* message, size_t size) {
  return guarded([&] { inside(message).shrink(size); });
}

shmb_status shmb_message_share(const shmb_message* message, shmb_message* share) {
  return guarded([&] { inside(share) = inside(message).share(); });
}

shmb_status shmb_message_slice(const shmb_message* message, size_t offset, size_t size, shmb_message* slice) {
  return guarded([&] { inside(slice) = inside(message).slice(offset, size); });
}

shmb_status shmb_message_join(shmb_message* parts, size_t count, shmb_message* message) {
  return guarded([&] {
    shmbroker::Message& place = inside(message);  // first, so that a bad one costs no part
    place = shmbroker::Message::join(inside(parts, count));
  });
}

shmb_status shmb_message_parts(const shmb_message* message, shmb_part* parts, size_t capacity,
                               size_t* count) {
  return guarded([&] {
    given(count) = inside(message).part_count();
    size_t index = 0;
    for (const std::span<const std::byte> part : inside(message).parts()) {
      if (index == capacity) break;
      (&given(parts))[index++] = {part.data(), part.size()};
    }
  });
}

shmb_status shmb_message_split(shmb_message* message, shmb_message* parts, size_t count) {
  return guarded([&] { inside(message).split(inside(parts, count)); });
}
