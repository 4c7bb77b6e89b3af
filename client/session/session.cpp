#include <shmbroker/session.hpp>

#include "client/channel/queue_receiver.hpp"
#include "client/channel/queue_sender.hpp"
#include "client/session/options.hpp"

namespace shmbroker {
namespace detail {

/// Session::allocate borrows an allocator for the call, so that a thread which waits holds up no other.
class OpenSession {
 public:
  OpenSession(std::string_view name, const Given<SessionOptions>& given)
      : client_(new Client(to_join(name, given), given[&SessionOptions::socket],
                           given[&SessionOptions::connect_timeout])) {
    idle_.push_back(std::make_unique<Allocator>(*client_));
  }

  [[nodiscard]] const Birth& birth() const { return birth_; }
  [[nodiscard]] Client& client() const { return *client_; }

  Result<Message> allocate(std::size_t size, Timeout timeout) {
    Loan loan(*this);
    Message message;
    Deadline deadline(timeout);
    const Status status = loan.allocator->pool.allocate(size, deadline, message);
    if (status == Status::ok) return message;
    const std::lock_guard lock(mutex_);
    shortage_ = loan.allocator->pool.explain_shortage();
    return status;
  }

  std::string explain_shortage() {
    const std::lock_guard lock(mutex_);
    return shortage_;
  }

 private:
  struct Allocator {
    explicit Allocator(Client& client) : endpoint(client, {}, Wait::adaptive), pool(endpoint) {}
    Endpoint endpoint;
    Pool pool;
  };

  class Loan {
   public:
    explicit Loan(OpenSession& session) : session_(session) {
      std::unique_lock lock(session.mutex_);
      if (session.idle_.empty()) {
        session.idle_.reserve(session.idle_.capacity() + 1);  // so that giving it back cannot fail
        lock.unlock();
        allocator = std::make_unique<Allocator>(*session.client_);
      } else {
        allocator = std::move(session.idle_.back());
        session.idle_.pop_back();
      }
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      const std::lock_guard lock(session_.mutex_);
      session_.idle_.push_back(std::move(allocator));
    }

    std::unique_ptr<Allocator> allocator;

   private:
    OpenSession& session_;
  };

  struct Drop {
    void operator()(Client* client) const noexcept { client->drop(1); }
  };

  Birth birth_;
  std::unique_ptr<Client, Drop> client_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Allocator>> idle_;
  std::string shortage_;
};

namespace {

OpenSession& usable(OpenSession* impl) {
  if (impl == nullptr) throw_closed("Session");
  impl->birth().require_own();
  return *impl;
}

template <class End>
End* open_end(Client& client, proto::Role role, std::string_view channel,
              const Given<ChannelOptions>& given) {
  return about(client.subject(), [&] {
    return new End(client, to_open(role, channel, given),
                   given[&ChannelOptions::wait].value_or(Wait::adaptive));
  });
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
  return Sender(detail::open_end<detail::QueueSender>(usable(impl_).client(), proto::Role::sender, channel,
                                                      {options, options_size}));
}

Receiver Session::receiver(std::string_view channel, const ChannelOptions& options,
                           std::size_t options_size) {
  return Receiver(detail::open_end<detail::QueueReceiver>(usable(impl_).client(), proto::Role::receiver,
                                                          channel, {options, options_size}));
}

Message Session::allocate(std::size_t size) { return try_allocate(size, Timeout::never()).value(); }

Result<Message> Session::try_allocate(std::size_t size, Timeout timeout) {
  return usable(impl_).allocate(size, timeout);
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
