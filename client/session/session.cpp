#include <shmbroker/session.hpp>

#include "client/channel/broadcast_sender.hpp"
#include "client/channel/receiver_impl.hpp"
#include "client/channel/requester.hpp"
#include "client/memory/allocators.hpp"
#include "client/memory/region_impl.hpp"
#include "client/session/options.hpp"

namespace shmbroker {
namespace detail {

class OpenSession {
 public:
  OpenSession(std::string_view name, const Given<SessionOptions>& given)
      : client_(new Client(to_join(name, given), given)) {
    const Allocators::Loan first(client_->allocators());  // so that the first allocation needs no reply
  }

  [[nodiscard]] const Birth& birth() const { return birth_; }
  [[nodiscard]] Client& client() const { return *client_; }

  Result<Message> allocate(std::size_t size, std::size_t alignment, Timeout timeout) {
    const Allocators::Loan loan(client_->allocators());
    Message message;
    Deadline deadline(timeout);
    const Status status = loan.pool().allocate_aligned(size, alignment, deadline, message);
    if (status == Status::ok) return message;
    const std::lock_guard lock(mutex_);
    shortage_ = loan.pool().explain_shortage();
    return status;
  }

  std::string explain_shortage() {
    const std::lock_guard lock(mutex_);
    return shortage_;
  }

 private:
  Birth birth_;
  std::unique_ptr<Client, Client::Drop> client_;
  std::mutex mutex_;
  std::string shortage_;
};

namespace {

OpenSession& usable(OpenSession* impl) {
  if (impl == nullptr) throw_closed("Session");
  impl->birth().require_own();
  return *impl;
}

Opening open_end(Client& client, proto::Role role, std::string_view channel,
                 const Given<ChannelOptions>& given) {
  return open_endpoint(client, about(client.subject(), [&] { return to_open(role, channel, given); }));
}

}  // namespace
}  // namespace detail

using detail::usable;

Session Session::open(std::string_view name, const SessionOptions& options, std::size_t options_size) {
  detail::about("", [&] { proto::check_name(proto::NameOf::session, name); });
  Session session;
  session.impl_ = detail::about(detail::session_subject(name), [&] {
    return new detail::OpenSession(name, {options, options_size});
  });
  return session;
}

Session::Session(Session&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Session& Session::operator=(Session&& other) noexcept {
  Session old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Session::~Session() { detail::destroy(impl_); }

Sender Session::sender(std::string_view channel, const ChannelOptions& options, std::size_t options_size) {
  detail::Client& client = usable(impl_).client();
  const detail::Given given(options, options_size);
  const detail::Opening opening = detail::open_end(client, proto::Role::sender, channel, given);
  const Wait wait = given[&ChannelOptions::wait].value_or(Wait::adaptive);
  if (opening.opened.pattern == Pattern::broadcast)
    return Sender(new detail::BroadcastSender(client, opening, wait));
  if (opening.opened.pattern == Pattern::request) return Sender(new detail::Requester(client, opening, wait));
  return Sender(new detail::SenderImpl(client, opening, wait));
}

Receiver Session::receiver(std::string_view channel, const ChannelOptions& options,
                           std::size_t options_size) {
  detail::Client& client = usable(impl_).client();
  const detail::Given given(options, options_size);
  const detail::Opening opening = detail::open_end(client, proto::Role::receiver, channel, given);
  return Receiver(detail::about(opening.subject, [&] {
    return new detail::ReceiverImpl(client, opening, given[&ChannelOptions::wait].value_or(Wait::adaptive));
  }));
}

Region Session::create_region(std::size_t size, ReleaseNotice callback, const RegionOptions& options,
                              std::size_t options_size) {
  detail::Client& client = usable(impl_).client();
  client.require_writable("create a region");
  const detail::Given given(options, options_size);
  const proto::Open request = detail::about(client.subject(), [&] { return detail::to_open(size, given); });
  return Region(new detail::RegionImpl(client, open_endpoint(client, request), std::move(callback),
                                       given[&RegionOptions::on_progress].value_or(nullptr)));
}

Message Session::allocate(std::size_t size) { return try_allocate(size, Timeout::never()).value(); }

Message Session::allocate(std::size_t size, std::align_val_t alignment) {
  return try_allocate(size, alignment, Timeout::never()).value();
}

Result<Message> Session::try_allocate(std::size_t size, Timeout timeout) {
  return usable(impl_).allocate(size, 1, timeout);
}

Result<Message> Session::try_allocate(std::size_t size, std::align_val_t alignment, Timeout timeout) {
  return usable(impl_).allocate(size, static_cast<std::size_t>(alignment), timeout);
}

std::string Session::explain_shortage() const { return usable(impl_).explain_shortage(); }

void Session::interrupt() noexcept {
  if (impl_ != nullptr && !impl_->birth().is_inherited()) impl_->client().interrupt();
}

void Session::resume() noexcept {
  if (impl_ != nullptr && !impl_->birth().is_inherited()) impl_->client().resume();
}

std::string Session::name() const { return usable(impl_).client().name(); }

std::uint64_t Session::size() const { return usable(impl_).client().size(); }

std::uint64_t Session::counter(Counter which) const { return usable(impl_).client().counter(which).load(); }

}  // namespace shmbroker
