// The claim of a plain message, which is one buffer in a segment, by a lossless receiver. Nearly every
// message is one, so all that a run of them has in common is read once.
#pragma once

#include "client/links/lookahead.hpp"
#include "client/memory/message_access.hpp"
#include "proto/size_classes.hpp"

namespace shmbroker::detail {

class PlainClaim {
 public:
  PlainClaim(Endpoint& endpoint, Linger& linger, bool writable, bool in_stream)
      : endpoint_(endpoint),
        linger_(linger),
        client_(endpoint.client()),
        id_(client_.id()),
        channel_(endpoint.opened().channel),
        clock_(client_.clock()),
        writable_(writable),
        in_stream_(in_stream) {}
  PlainClaim(const PlainClaim&) = delete;
  PlainClaim& operator=(const PlainClaim&) = delete;
  /// Until then, its messages must stay as they are.
  ~PlainClaim() {
    endpoint_.take_references(count_);
    endpoint_.count_messages(count_, bytes_);
  }

  /// For the reader's next entry. False, with nothing changed, if that is not a plain message which waits.
  bool take(proto::JournalReader& reader, Lookahead& lookahead, proto::Parcel parcel, Message& message) {
    const proto::Journal& journal = reader.journal();
    const auto handle = proto::Handle::unpack(parcel.handle);
    const auto extras = proto::Extras::unpack(parcel.extras);
    lookahead.advance(journal, reader.next(), client_.memories(), in_stream_, linger_);
    if ((extras.traits & ~proto::frozen) != 0 || !journal.is_waiting(handle)) [[unlikely]]
      return false;
    std::byte* data = client_.memories().find(
        journal.control().ticket(handle.ticket).address.load(proto::relaxed), extras.size);
    if (data == nullptr) [[unlikely]]
      return false;
    if (in_stream_ && reader.next() % 2 != 0) reader.dirty_entry();  // two share a line
    reader.claim_waiting(parcel, id_, channel_, clock_);
    const bool writable = writable_ && extras.traits == 0;
    MessageAccess::Mould(client_, extras, writable).fill(message, handle, data);
    if (in_stream_ && writable) dirty(data, extras.size);
    ++count_;
    bytes_ += extras.size;
    return true;
  }

 private:
  /// A larger message may lie on a page that this process never reads. Its first line is worth a fault only
  /// at the highest rates.
  void dirty(std::byte* data, std::size_t size) const {
    constexpr std::size_t line = proto::slot_alignment;
    if (size <= 4 * line) {
      for (std::size_t offset = 0; offset < size; offset += line) dirty_line(data + offset);
    } else if (linger_.saw_fast_sender()) {
      dirty_line(data);
    }
  }

  Endpoint& endpoint_;
  Linger& linger_;
  Client& client_;
  proto::ClientId id_;
  std::uint32_t channel_;
  std::uint32_t clock_;
  bool writable_;
  bool in_stream_;
  std::uint64_t count_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace shmbroker::detail
