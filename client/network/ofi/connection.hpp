// One connection of the ofi transport. The sender offers each part by its address and key. The receiver
// allocates, reads the bytes straight into that memory, and acknowledges.
//
// It keeps the rules of verbs: all memory is registered, a receive is posted before the peer may send, no
// queue can overflow, and a read is no longer than the provider allows. Each connection has a domain and a
// completion queue of its own, so that closing it leaves no completion behind.
//
// A segment or a region is registered once, as a whole. Private memory is registered piece by piece. So is a
// segment that gives pages back, if the provider pins what it registers.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <exception>
#include <functional>
#include <map>

#include "client/network/ofi/fabric.hpp"
#include "client/network/socket.hpp"

namespace shmbroker::transports::ofi {

/// What connections ask of their socket. Each call is made on the socket's thread.
class Exchange {
 public:
  virtual ~Exchange() = default;
  /// Whether a new message may begin to come in, behind `coming` bytes that are being read.
  virtual bool has_room(std::uint64_t coming) = 0;
  /// Empty if there is no memory just now.
  virtual Message allocate_part(std::size_t size) = 0;
  virtual std::weak_ptr<const os::Area> find_area(const std::byte* byte) = 0;
  virtual void deliver(Message message) = 0;
  /// That many have been read by the peer.
  virtual void note_sent(std::size_t messages) = 0;
};

class Connection {
 public:
  /// Posts its receives. The caller then connects or accepts.
  Connection(fid_fabric& fabric, fid_eq& events, fi_info& info, Exchange& exchange, std::uint64_t max_size);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] fid_ep& endpoint() const { return *endpoint_; }
  [[nodiscard]] fid& completions() const { return completions_->fid; }
  [[nodiscard]] int fd() const { return fd_; }

  [[nodiscard]] bool can_take() const { return is_up && outgoing_.size() < window; }
  void take(Message message);
  /// Does what can be done now. False if the peer is gone. Throws Error if it broke the rules.
  bool progress();
  /// Whether it waits for something that no descriptor announces.
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }

  /// How many messages it has taken that the peer is not known to have read.
  [[nodiscard]] std::size_t count_unread() const;
  /// What libfabric said when it broke.
  [[nodiscard]] const std::string& detail() const { return detail_; }
  /// Why no memory could be registered for a second or more. It goes on trying, and drops nothing.
  [[nodiscard]] std::exception_ptr obstacle() const;

  bool is_up = false;

 private:
  static constexpr std::size_t window = 32;  // offers that are not acknowledged

  /// In little-endian order.
  struct Note {
    std::uint64_t kind;
    std::uint64_t part_size;
    std::uint64_t offset;
    std::uint64_t length;  // of an acknowledgement: how many offers
    std::uint64_t address;
    std::uint64_t key;
  };
  struct Operation {
    fi_context2 context{};  // first, so that a completion's pointer is this
    bool is_posted = false;
    bool is_done = false;
  };
  struct Slot : Operation {
    Note note{};
  };
  struct Registration {
    Owned<fid_mr> handle;
    const std::byte* start;
  };
  using Registered = std::shared_ptr<const Registration>;
  struct RegisteredArea {
    std::weak_ptr<const os::Area> area;
    Registered registration;  // null if it cannot be had
  };
  struct Outgoing {
    Note note;
    std::span<const std::byte> bytes;
    std::shared_ptr<Message> message;
    Registered registration{};
  };
  struct Incoming : Operation {
    Note note{};
    std::byte* place = nullptr;
    Message part{};  // with the last piece of a part
    Registered registration{};
  };

  Owned<fid_mr> register_memory(std::span<const std::byte> bytes, std::uint64_t access);
  Registered register_bytes(std::span<const std::byte> bytes, std::uint64_t access);
  /// Of the whole area that has that byte, or null.
  Registered register_area(const std::byte* byte, std::uint64_t access);
  /// For a piece. False if the provider has no memory for that now.
  bool try_register(Registered& registration, std::span<const std::byte> bytes, std::uint64_t access);
  void note_broken(ssize_t result);
  /// False if the provider has no room for it now.
  bool note_posted(Operation& operation, ssize_t result);
  bool collect_completions();
  void read_notes();
  void hear(const Note& note);
  bool send(const Note& note);
  void make_offers();
  bool find_place(Incoming& piece);
  void start_reads();
  void finish_reads();

  Exchange& exchange_;
  std::uint64_t max_size_;
  std::uint64_t longest_read_;
  int mr_mode_;
  std::uint64_t last_key_ = 0;
  Owned<fid_domain> domain_;
  struct {
    std::array<Slot, 2 * window> in;  // for offers and as many acknowledgements
    std::array<Slot, window> out;
  } slots_{};
  Owned<fid_mr> slots_registration_;
  std::map<std::pair<const os::Area*, std::uint64_t>, RegisteredArea> areas_;  // by access too
  std::size_t next_in_ = 0;  // the peer's notes fill the slots in the order that they were posted
  std::size_t next_post_ = 0;
  std::deque<Outgoing> outgoing_;
  std::size_t offered_ = 0;
  std::deque<Incoming> incoming_;
  std::size_t started_ = 0;
  Message part_;  // that is being given places
  std::uint64_t part_filled_ = 0;
  std::uint64_t message_size_ = 0;
  std::size_t message_parts_ = 0;
  std::vector<Message> parts_;  // that have been read
  std::uint64_t acknowledgements_due_ = 0;
  bool is_stalled_ = false;
  bool is_broken_ = false;
  std::string detail_;
  std::exception_ptr refusal_;  // of the last registration
  std::chrono::steady_clock::time_point refused_since_{};
  Owned<fid_cq> completions_;
  int fd_ = -1;
  std::vector<os::Claim> claims_;
  Owned<fid_ep> endpoint_;  // last: it closes before the memory that it may still write to
};

}  // namespace shmbroker::transports::ofi
