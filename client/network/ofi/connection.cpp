#include "client/network/ofi/connection.hpp"

#include <endian.h>

#include <algorithm>

#include "client/network/ofi/descriptors.hpp"

namespace shmbroker::transports::ofi {
namespace {

// The kinds of note. The last digit of each is the protocol's version.
constexpr std::uint64_t piece_kind = 0x73686d6f66690101;
constexpr std::uint64_t last_piece_kind = 0x73686d6f66690201;  // of its message
constexpr std::uint64_t acknowledgement_kind = 0x73686d6f66690301;

constexpr std::size_t most_parts = 65536;

void require(bool holds) {
  if (!holds)
    throw Error(
        Errc::protocol_error,
        "a peer does not speak this release's ofi protocol, and was dropped; see who else uses that address");
}

template <class Note>
Note little_endian(const Note& note) {
  return {htole64(note.kind),   htole64(note.part_size), htole64(note.offset),
          htole64(note.length), htole64(note.address),   htole64(note.key)};
}

}  // namespace

Connection::Connection(fid_fabric& fabric, fid_eq& events, fi_info& info, Exchange& exchange,
                       std::uint64_t max_size)
    : exchange_(exchange),
      max_size_(max_size),
      longest_read_(std::min<std::uint64_t>(info.ep_attr->max_msg_size, std::uint64_t{1} << 30U)),
      mr_mode_(info.domain_attr->mr_mode),
      domain_(make<fid_domain>("open a domain",
                               [&](auto made) { return fi_domain(&fabric, &info, made, nullptr); })),
      slots_registration_(register_memory(std::as_bytes(std::span(&slots_, 1)), FI_SEND | FI_RECV)) {
  fi_cq_attr attributes{};
  attributes.size = 4 * window;
  attributes.format = FI_CQ_FORMAT_CONTEXT;
  attributes.wait_obj = FI_WAIT_FD;
  completions_ = make<fid_cq>("open a completion queue", [&](auto made) {
    return fi_cq_open(domain_.get(), &attributes, made, nullptr);
  });
  fd_ = wait_fd_of(completions());
  claims_ = claim_queue(fd_);
  endpoint_ = make<fid_ep>("open an endpoint",
                           [&](auto made) { return fi_endpoint(domain_.get(), &info, made, nullptr); });
  check(fi_ep_bind(endpoint_.get(), &events.fid, 0), "bind an event queue");
  check(fi_ep_bind(endpoint_.get(), &completions(), FI_TRANSMIT | FI_RECV), "bind a completion queue");
  check(fi_enable(endpoint_.get()), "enable an endpoint");
  read_notes();
}

Connection::~Connection() {
  if (is_up) fi_shutdown(endpoint_.get(), 0);
}

std::size_t Connection::count_unread() const {
  return static_cast<std::size_t>(
      std::ranges::count(outgoing_, last_piece_kind, [](const Outgoing& piece) { return piece.note.kind; }));
}

std::exception_ptr Connection::obstacle() const {
  // While other pieces are under way, their registrations will come free.
  const bool is_stuck = offered_ == 0 && started_ == 0 &&
                        std::chrono::steady_clock::now() - refused_since_ >= std::chrono::seconds(1);
  return is_stuck ? refusal_ : nullptr;
}

Connection::Registered Connection::register_bytes(std::span<const std::byte> bytes, std::uint64_t access) {
  return std::make_shared<Registration>(Registration{register_memory(bytes, access), bytes.data()});
}

Connection::Registered Connection::register_area(const std::byte* byte, std::uint64_t access) {
  const std::shared_ptr<const os::Area> area = exchange_.find_area(byte).lock();
  if (!area || ((mr_mode_ & FI_MR_ALLOCATED) != 0 && !area->keeps_pages)) return nullptr;
  RegisteredArea& known = areas_[{area.get(), access}];
  if (known.area.expired()) {
    known = {area, nullptr};
    try {
      known.registration = register_bytes(area->bytes, access);
    } catch (const Error&) {
      return nullptr;  // its pieces may fit under the limit on locked memory
    }
  }
  return known.registration;
}

bool Connection::try_register(Registered& registration, std::span<const std::byte> bytes,
                              std::uint64_t access) {
  try {
    registration = register_area(bytes.data(), access);
    if (!registration) registration = register_bytes(bytes, access);
    refusal_ = nullptr;
    return true;
  } catch (const Error&) {
    if (!std::exchange(refusal_, std::current_exception())) refused_since_ = std::chrono::steady_clock::now();
    is_stalled_ = true;
    return false;
  }
}

void Connection::note_broken(ssize_t result) {
  if (std::exchange(is_broken_, true)) return;
  fi_cq_err_entry error{};
  if (result != -FI_EAVAIL || fi_cq_readerr(completions_.get(), &error, 0) <= 0) {
    detail_ = fi_strerror(static_cast<int>(-result));
    return;
  }
  detail_ = describe_failure(
      error.err, error.prov_errno == 0
                     ? nullptr
                     : fi_cq_strerror(completions_.get(), error.prov_errno, error.err_data, nullptr, 0));
}

Owned<fid_mr> Connection::register_memory(std::span<const std::byte> bytes, std::uint64_t access) {
  return make<fid_mr>("register " + std::to_string(bytes.size()) + " bytes (see ulimit -l)", [&](auto made) {
    return fi_mr_reg(domain_.get(), bytes.data(), bytes.size(), access, 0, ++last_key_, 0, made, nullptr);
  });
}

void Connection::take(Message message) {
  const auto shared = std::make_shared<Message>(std::move(message));
  for (const std::span<const std::byte> part : shared->parts()) {
    std::uint64_t offset = 0;
    do {
      const std::uint64_t length = std::min(part.size() - offset, longest_read_);
      outgoing_.push_back(
          {{piece_kind, part.size(), offset, length, 0, 0}, part.subspan(offset, length), shared});
      offset += length;
    } while (offset < part.size());
  }
  outgoing_.back().note.kind = last_piece_kind;
}

bool Connection::progress() {
  is_stalled_ = false;
  if (!is_up) return true;
  std::erase_if(areas_, [](const auto& entry) { return entry.second.area.expired(); });
  do {
    read_notes();
    start_reads();
    finish_reads();
    make_offers();
  } while (!is_broken_ && collect_completions());
  if (is_broken_) finish_reads();
  return !is_broken_;
}

bool Connection::note_posted(Operation& operation, ssize_t result) {
  is_stalled_ = is_stalled_ || result == -FI_EAGAIN;
  if (result < 0 && result != -FI_EAGAIN) note_broken(result);
  operation.is_done = false;
  return operation.is_posted = result == 0;
}

/// Whether there were any.
bool Connection::collect_completions() {
  std::array<fi_cq_entry, 4 * window> entries{};
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  if (count < 0 && count != -FI_EAGAIN) note_broken(count);
  for (const fi_cq_entry& entry :
       std::span(entries).first(static_cast<std::size_t>(std::max<ssize_t>(count, 0))))
    static_cast<Operation*>(entry.op_context)->is_done = true;
  return count > 0;
}

void Connection::read_notes() {
  for (; slots_.in.at(next_in_).is_posted && slots_.in.at(next_in_).is_done;
       next_in_ = (next_in_ + 1) % slots_.in.size()) {
    slots_.in.at(next_in_).is_posted = false;
    hear(little_endian(slots_.in.at(next_in_).note));
  }
  for (; !slots_.in.at(next_post_).is_posted; next_post_ = (next_post_ + 1) % slots_.in.size()) {
    Slot& slot = slots_.in.at(next_post_);
    slot.note = {};
    if (!note_posted(slot, fi_recv(endpoint_.get(), &slot.note, sizeof slot.note,
                                   fi_mr_desc(slots_registration_.get()), 0, &slot.context)))
      break;
  }
}

void Connection::hear(const Note& note) {
  if (note.kind != acknowledgement_kind) {
    require((note.kind == piece_kind || note.kind == last_piece_kind) && incoming_.size() < window);
    incoming_.emplace_back().note = note;
    return;
  }
  require(note.length <= offered_);
  std::size_t messages = 0;
  for (std::uint64_t left = note.length; left > 0; --left, --offered_, outgoing_.pop_front())
    messages += outgoing_.front().note.kind == last_piece_kind ? 1U : 0U;
  exchange_.note_sent(messages);
}

bool Connection::send(const Note& note) {
  auto* const slot =
      std::ranges::find_if(slots_.out, [](const Slot& one) { return !one.is_posted || one.is_done; });
  if (slot == slots_.out.end()) return false;
  slot->note = little_endian(note);
  return note_posted(*slot, fi_send(endpoint_.get(), &slot->note, sizeof slot->note,
                                    fi_mr_desc(slots_registration_.get()), 0, &slot->context));
}

void Connection::make_offers() {
  for (; offered_ < std::min(outgoing_.size(), window); ++offered_) {
    Outgoing& piece = outgoing_[offered_];
    if (!piece.bytes.empty() && !piece.registration) {
      if (!try_register(piece.registration, piece.bytes, FI_REMOTE_READ)) return;
      piece.note.key = fi_mr_key(piece.registration->handle.get());
      piece.note.address = (mr_mode_ & FI_MR_VIRT_ADDR) != 0
                               ? reinterpret_cast<std::uintptr_t>(piece.bytes.data())
                               : static_cast<std::uint64_t>(piece.bytes.data() - piece.registration->start);
    }
    if (!send(piece.note)) return;
  }
}

/// False if it has to wait for room or memory.
bool Connection::find_place(Incoming& piece) {
  const Note& note = piece.note;
  if (!part_) {
    std::uint64_t coming = 0;
    for (std::size_t index = 0; index < started_; ++index) coming += incoming_[index].note.length;
    if (message_parts_ == 0 && !exchange_.has_room(coming)) return false;
    if (note.part_size > max_size_ + 64 - message_size_)
      refuse_oversized(std::max(note.part_size, message_size_ + note.part_size), max_size_);
    require(message_parts_ < most_parts);
    part_ = exchange_.allocate_part(note.part_size);
    is_stalled_ = is_stalled_ || !part_;
    if (!part_) return false;
    part_filled_ = 0;
    message_size_ += note.part_size;
    ++message_parts_;
  }
  require(note.offset == part_filled_ && note.length <= part_.size() - part_filled_);
  piece.place = part_.writable().data() + part_filled_;
  part_filled_ += note.length;
  if (part_filled_ == part_.size()) piece.part = std::move(part_);
  if (note.kind == last_piece_kind) {
    require(!part_);
    message_size_ = message_parts_ = 0;
  }
  return true;
}

void Connection::start_reads() {
  for (; started_ < incoming_.size(); ++started_) {
    Incoming& piece = incoming_[started_];
    if (piece.place == nullptr && !find_place(piece)) return;
    const Note& note = piece.note;
    if (note.length == 0) {
      piece.is_done = true;
      continue;
    }
    if ((mr_mode_ & FI_MR_LOCAL) != 0 && !piece.registration &&
        !try_register(piece.registration, {piece.place, note.length}, FI_READ))
      return;
    void* descriptor = piece.registration ? fi_mr_desc(piece.registration->handle.get()) : nullptr;
    if (!note_posted(piece, fi_read(endpoint_.get(), piece.place, note.length, descriptor, 0, note.address,
                                    note.key, &piece.context)))
      return;
  }
}

void Connection::finish_reads() {
  std::vector<Message> whole;
  for (; started_ != 0 && incoming_.front().is_done;
       --started_, ++acknowledgements_due_, incoming_.pop_front()) {
    Incoming& piece = incoming_.front();
    if (piece.part) parts_.push_back(std::move(piece.part));
    if (piece.note.kind != last_piece_kind) continue;
    whole.push_back(Message::join(parts_));
    parts_.clear();
  }
  // First, since a program may close as soon as it has the last message.
  if (acknowledgements_due_ != 0 && send({acknowledgement_kind, 0, 0, acknowledgements_due_, 0, 0}))
    acknowledgements_due_ = 0;
  for (Message& message : whole) exchange_.deliver(std::move(message));
}

}  // namespace shmbroker::transports::ofi
