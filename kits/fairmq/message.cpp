#include "message.hpp"

#include <cstring>
#include <mutex>

namespace shmbroker::fairmq {

void Message::Rebuild(void* data, std::size_t size, mq::FreeFn* free, void* hint) {
  Rebuild(size);
  if (size == 0) return;
  std::memcpy(GetData(), data, size);
  free != nullptr ? free(data, hint) : std::free(data);
}

bool Message::SetUsedSize(std::size_t size, mq::Alignment /*alignment*/) {
  if (size > bytes_.size()) return false;
  if (size == 0) hold({});
  if (buffer_) buffer_.shrink(size);
  bytes_ = bytes_.first(size);
  return true;
}

void Message::Copy(const mq::Message& other) {
  if (other.GetType() != GetType())
    throw mq::MessageError("cannot copy a message of another transport; create one from its bytes");
  const auto& source = static_cast<const Message&>(other);
  if (!source.buffer_ && !source.bytes_.empty())
    throw mq::MessageError("cannot copy a message that was sent; copy it before the send");
  static std::mutex sharing;  // threads may copy one message at once, and a share changes it
  const std::lock_guard lock(sharing);
  hold(source.buffer_ ? source.buffer_.share() : shmbroker::Message());
}

}  // namespace shmbroker::fairmq
