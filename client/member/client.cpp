#include "client/member/client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "client/base/processor.hpp"
#include "os/fifo.hpp"
#include "os/futex.hpp"
#include "proto/crash_point.hpp"
#include "proto/sharing.hpp"

namespace shmbroker::detail {

using proto::relaxed;

/// Hears what follows from a release. Its tickets make a stack through next_to_release.
class Client::Heir {
 public:
  explicit Heir(Client& client) : client_(client) {}

  void hold(proto::TicketId id) {
    proto::set_next_to_release(client_.control_.ticket(id), std::exchange(top_, id));
  }
  void wake(proto::EndpointId endpoint) const { client_.wake_for_memory(endpoint); }

  std::optional<proto::Handle> next() {
    if (top_ >= proto::max_tickets) [[likely]]
      return std::nullopt;
    const proto::Ticket& ticket = client_.control_.ticket(top_);
    const proto::TicketState state = proto::state_of(ticket);
    if (state.owner != client_.id() || state.phase == proto::Phase::free) return std::nullopt;  // overwritten
    return proto::Handle{std::exchange(top_, proto::next_to_release(ticket)), state.generation};
  }

 private:
  Client& client_;
  proto::TicketId top_ = proto::no_ticket;
};

Client::Client(const proto::Join& request, const Given<SessionOptions>& given)
    : connection_(given[&SessionOptions::socket], given[&SessionOptions::connect_timeout]),
      name_(request.session),
      subject_(session_subject(name_)),
      cap_(request.cap),
      reserve_(proto::round_up(request.reserve, proto::page_size)),

      memories_(request.read_only ? os::Access::read_only : os::Access::read_write,
                given[&SessionOptions::on_map].value_or(nullptr),
                given[&SessionOptions::on_unmap].value_or(nullptr)) {
  Response<proto::Joined> response = connection_.call(request);
  joined_ = response.body;
  if (joined_.segments.empty() || response.fds.size() < 3 + joined_.segments.size())
    proto::refuse(Errc::protocol_error, "the daemon's reply lacks its descriptors");
  control_mapping_ = os::Mapping(response.fds[0], os::Access::read_write);
  if (control_mapping_.bytes().size() < proto::control_size) {
    proto::refuse(Errc::protocol_error, "the daemon's control memory is too small");
  }
  control_ = proto::Control(control_mapping_.bytes().data());
  doorbell_.reset(response.fds[1].release());
  folder_.reset(response.fds[2].release());
  proto::crash_point("join.mapped");
  const auto check = [this] {
    check_daemon();
    if (is_interrupted()) throw_status(Status::interrupted);
  };
  const auto withdraw = [this](proto::Withdrawal opens) {
    if (!daemon_can(proto::Capability::withdrawals)) return;
    control_.client(id()).withdrawn.store(opens.pack());
    report(proto::Flagged::clients, id());
  };
  connection_.bind({joined_.session, joined_.client, joined_.client_serial}, check, withdraw);
  try {
    if (request.segment_name) require_runs("", "`segment_name`");
    map_segments(response, request.settings.size ? os::Fit::whole : os::Fit::front,
                 given[&SessionOptions::on_progress].value_or(nullptr));
  } catch (...) {
    control_.client(id()).leaving.store(1);
    throw;
  }
}

Client::~Client() {
  attachment_.reset();
  control_.client(id()).leaving.store(1);
}

[[gnu::flatten, gnu::noinline]] void Client::release_any(proto::Handle handle) noexcept {
  Heir heir(*this);
  for (std::optional next = handle; next; next = heir.next()) {
    if (proto::kind_of(control_.ticket(next->ticket)) == proto::Kind::head)
      proto::free_plain_parts(control_, *next, id(), heir);
    if (next->ticket != handle.ticket) hand_back_payload(control_.ticket(next->ticket));
    proto::let_go(control_, *next, id(), heir);
  }
  report_idle_memory();
}

/// For a buffer whose last reference this client has released. See dirty_line.
void Client::hand_back_payload(const proto::Ticket& held) const noexcept {
  const std::uint64_t size = proto::extras_of(held).size;
  if (proto::kind_of(held) != proto::Kind::slot || size > most_dirtied || is_read_only()) return;
  if (std::byte* const data = memories_.find(proto::address_of(held), size)) dirty_lines(data, size);
}

void Client::wake_for_memory(proto::EndpointId endpoint) noexcept {
  if (endpoint == proto::nobody) return;
  const std::uint64_t sleeper = control_.endpoint(endpoint).memory_sleeper.load();
  const proto::Bell bell = proto::Sleeper::bell_of(sleeper);
  if (bell != proto::Bell::awake && last_sleeper_woken_.exchange(sleeper) != sleeper) [[unlikely]] {
    os::Fd fifo;
    wake(endpoint, bell, fifo);
  }
}

[[gnu::noinline]] void Client::wake_for_freed(proto::EndpointId lessee) noexcept {
  wake_for_memory(lessee);
  report_idle_memory();
}

void Client::require_writable(std::string_view verb) const {
  if (is_read_only())
    fail(Errc::read_only, subject_, "a read-only client cannot ", verb,
         "; open the session without `read_only`");
}

[[gnu::noinline]] void Client::ring_doorbell() noexcept {
  counter(Counter::daemon_requests).fetch_add(1, relaxed);
  // If its buffer is full, the daemon has a ring to hear already.
  os::restarting([&] { return ::send(doorbell_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); });
}

void Client::report_idle_memory() noexcept {
  const std::uint64_t pressure = control_.header().pressure.load();
  if (pressure != 0 && last_pressure_reported_.load(relaxed) != pressure) [[unlikely]] {
    last_pressure_reported_.store(pressure, relaxed);
    ring_doorbell();
  }
}

[[gnu::noinline]] void Client::wake(proto::EndpointId endpoint, proto::Bell bell, os::Fd& fifo) noexcept {
  if (bell == proto::Bell::futex) {
    return os::futex_ring(control_.client(control_.endpoint(endpoint).client.load(relaxed)).futex,
                          proto::futex_bit(endpoint));
  }
  if (!fifo) fifo = os::open_fifo(folder_, proto::fifo_name(endpoint));
  if (fifo) return os::ring_fifo(fifo);
  control_.header().wake_all.store(1);  // out of descriptors, so the daemon rings for us
  ring_doorbell();
}

void Client::interrupt() noexcept {
  const int saved = errno;
  interruption_.set();
  os::futex_ring(control_.client(id()).futex, os::every_bit);

  errno = saved;
}

void Client::allow_wide() const {
  require_runs(subject_, "messages of more than 65,536 parts");
  proto::Header& header = control_.header();
  // Pairs with Session::join. Looking first keeps a refusal from barring old clients for good.
  if (header.old_clients.load() == 0 && header.has_wide.load() == 0) header.has_wide.store(1);
  if (header.old_clients.load() != 0) {
    fail(Errc::version_mismatch, subject_,
         "a client has the library of 1.0.0, which reads 65,536 parts at most; upgrade it, or join fewer");
  }
}

void Client::check_fate() const {
  const proto::Header& header = control_.header();
  const auto fate = static_cast<proto::Fate>(header.fate.load(relaxed));
  if (fate == proto::Fate::purged) fail(Errc::purged, subject_, "it was purged by force; open a new Session");
  if (fate != proto::Fate::running || header.magic.load(relaxed) != proto::layout_magic) throw_corrupt();
}

void Client::check_daemon() const {
  const bool hung_up = (os::poll_now(doorbell_.get(), 0) & POLLHUP) != 0;
  check_fate();
  if (hung_up) {
    fail(Errc::daemon_lost, subject_,
         "the daemon has ended, and the session with it; start the daemon and open a new Session");
  }
}

void Client::throw_corrupt() const {
  fail(Errc::corrupt, subject_,
       "its control memory was overwritten; look for a stray write in one of its clients, and open a new "
       "Session");
}

}  // namespace shmbroker::detail
