#include "client/network/membership.hpp"

#include "client/memory/allocators.hpp"
#include "client/memory/local.hpp"

namespace shmbroker::detail {

Membership::Membership(std::string_view name, const Given<SessionOptions>& given)
    : join_(to_join(name, given)),
      options_{.socket = given[&SessionOptions::socket],
               .connect_timeout = given[&SessionOptions::connect_timeout],
               .on_map = given[&SessionOptions::on_map],
               .on_unmap = given[&SessionOptions::on_unmap],
               .on_progress = given[&SessionOptions::on_progress]},
      log_(std::make_shared<SessionLog>(given[&SessionOptions::on_log].value_or(nullptr))),
      config_(load_channel_config(given, [&](std::string_view line) { log_->warn(line); })) {
  if (!config_.is_network_only()) client();
}

Membership::~Membership() {
  if (Client* client = client_.load()) client->drop(1);
}

Client& Membership::client() {
  if (Client* client = client_.load(proto::acquire)) return *client;
  const std::lock_guard lock(joining_);
  if (Client* client = client_.load()) return *client;
  about(session_subject(name()), [&] {
    std::unique_ptr<Client, Client::Drop> client(new Client(join_, {options_, sizeof options_}));
    client->attach(std::make_unique<Allocators>(*client));
    client_.store(client.release());
  });
  if (interrupted_.load()) client_.load()->interrupt();
  return *client_.load();
}

os::Fd Membership::anchor() {
  client().check_daemon();  // or this would make another session of the name
  return about(session_subject(name()), [&] {
    Connection connection(options_.socket, options_.connect_timeout);
    Response<proto::Joined> response = connection.call(proto::Join{.session = join_.session,
                                                                   .owner = join_.owner,
                                                                   .client_name = "anchor",
                                                                   .read_only = true,
                                                                   .revision = join_.revision});
    if (response.fds.empty()) proto::refuse(Errc::protocol_error, "the daemon's reply lacks its descriptors");
    // A client lives as long as the lock on this description does. Its end is no death.
    client().control().client(response.body.client).leaving.store(1);
    return os::Fd(response.fds[0].release());
  });
}

Result<Message> Membership::allocate(std::size_t size, std::size_t alignment, Timeout timeout,
                                     std::string& shortage) {
  Client* client = client_.load(proto::acquire);
  if (client == nullptr) {
    check_alignment(session_subject(name()), alignment);
    if (interrupted_.load()) return Status::interrupted;
    return Local::allocate(size, std::max<std::size_t>(alignment, 64));
  }
  const Allocators::Loan loan(*client);
  Message message;
  Deadline deadline(timeout);
  const Status status = loan.pool().allocate_aligned(size, alignment, deadline, message);
  if (status == Status::ok) return message;
  shortage = loan.pool().explain_shortage();
  return status;
}

std::uint64_t Membership::counter(Counter which) const {
  Client* client = client_.load();
  return (client == nullptr ? 0 : client->counter(which).load()) +
         (which == Counter::copies ? copies_.load() : 0) +
         (which == Counter::copied_bytes ? copied_bytes_.load() : 0);
}

const Interruption& Membership::interruption() {
  const std::lock_guard lock(mutex_);
  if (!owned_interruption_) {
    owned_interruption_ = std::make_unique<Interruption>();
    interruption_.store(owned_interruption_.get());
    if (interrupted_.load()) owned_interruption_->set();
  }
  return *owned_interruption_;
}

void Membership::interrupt() noexcept {
  interrupted_.store(true);
  if (Interruption* interruption = interruption_.load()) interruption->set();
  if (Client* client = client_.load()) client->interrupt();
}

void Membership::resume() noexcept {
  interrupted_.store(false);
  if (Interruption* interruption = interruption_.load()) interruption->clear();
  if (Client* client = client_.load()) client->resume();
  if (interrupted_.load()) interrupt();
}

std::shared_ptr<transports::Socket> Membership::pair_socket(
    const std::string& key, const std::function<std::shared_ptr<transports::Socket>()>& open) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<transports::Socket> socket = pairs_[key].lock();
  if (!socket) pairs_[key] = socket = open();
  return socket;
}

Result<Message> Membership::allocate_landing(std::size_t size, Timeout timeout) {
  const Handover handover;
  const Client* client = client_.load();
  if (client == nullptr || client->is_read_only()) return Local::allocate(size);
  std::string shortage;
  return allocate(size, 1, timeout, shortage);
}

Message Membership::allocate_private(std::size_t size) { return Local::allocate(size); }

Message Membership::wrap(std::span<std::byte> bytes, bool writable, void* context, Free free) {
  return Local::wrap(bytes, writable, context, free);
}

void* Membership::context_of(const Message& message, Free free) { return Local::context_of(message, free); }

void Membership::disown(Message& message) noexcept { Local::disown(message); }

void Membership::count_copy(std::uint64_t bytes) noexcept {
  copies_.fetch_add(1, proto::relaxed);
  copied_bytes_.fetch_add(bytes, proto::relaxed);
}

}  // namespace shmbroker::detail
