#include <shmbroker/session.hpp>

#include "client/api/routes.hpp"
#include "client/api/usable.hpp"
#include "client/memory/region_impl.hpp"

namespace shmbroker {
namespace detail {

class OpenSession {
 public:
  OpenSession(std::string_view name, const Given<SessionOptions>& given)
      : membership_(std::make_shared<Membership>(name, given)) {}

  [[nodiscard]] const Birth& birth() const { return birth_; }
  [[nodiscard]] const std::shared_ptr<Membership>& membership() const { return membership_; }

  Result<Message> allocate(std::size_t size, std::size_t alignment, Timeout timeout) {
    std::string shortage;
    Result<Message> message = membership_->allocate(size, alignment, timeout, shortage);
    if (!message) {
      const std::lock_guard lock(mutex_);
      shortage_ = std::move(shortage);
    }
    return message;
  }

  std::string explain_shortage() {
    const std::lock_guard lock(mutex_);
    return shortage_;
  }

 private:
  Birth birth_;
  std::shared_ptr<Membership> membership_;
  std::mutex mutex_;
  std::string shortage_;
};

}  // namespace detail

using detail::Entered;
using detail::usable;

Session Session::open(std::string_view name, const SessionOptions& options, std::size_t options_size) {
  detail::about("", [&] { proto::check_name(proto::NameOf::session, name); });
  const detail::Handover handover;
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
  return Sender(open_sender(Entered(impl_)->membership(), channel, {options, options_size}).release());
}

Receiver Session::receiver(std::string_view channel, const ChannelOptions& options,
                           std::size_t options_size) {
  return Receiver(open_receiver(Entered(impl_)->membership(), channel, {options, options_size}).release());
}

Region Session::create_region(std::size_t size, ReleaseNotice callback, const RegionOptions& options,
                              std::size_t options_size) {
  const Entered impl(impl_);
  detail::Client& client = impl->membership()->client();
  client.require_writable("create a region");
  const detail::Given given(options, options_size);
  const proto::Open request = detail::about(client.subject(), [&] { return detail::to_open(size, given); });
  const auto name = given[&RegionOptions::name];
  const std::string subject = client.subject() + (name ? "region " + proto::quote(*name) : "a region") + ": ";
  if (request.region->keep || request.region->tag || request.region->flags)
    client.require_runs(subject, "`keep`, `tag` and `flags`");
  return Region(new detail::RegionImpl(client, open_endpoint(client, request, subject), std::move(callback),
                                       given[&RegionOptions::on_progress].value_or(nullptr)));
}

void Session::each_memory(const MemoryNotice& visit) {
  const Entered impl(impl_);
  detail::Client& client = impl->membership()->client();
  client.check_fate();
  client.map_all();
  for (const MemoryRange& range : client.memories().list(client.control())) visit(range);
}

Message Session::allocate(std::size_t size) { return try_allocate(size, Timeout::never()).value(); }

Message Session::allocate(std::size_t size, std::align_val_t alignment) {
  return try_allocate(size, alignment, Timeout::never()).value();
}

Result<Message> Session::try_allocate(std::size_t size, Timeout timeout) {
  return Entered(impl_)->allocate(size, 1, timeout);
}

Result<Message> Session::try_allocate(std::size_t size, std::align_val_t alignment, Timeout timeout) {
  return Entered(impl_)->allocate(size, static_cast<std::size_t>(alignment), timeout);
}

std::string Session::explain_shortage() const { return usable(impl_).explain_shortage(); }

void Session::interrupt() noexcept {
  if (impl_ != nullptr && !impl_->birth().is_inherited()) impl_->membership()->interrupt();
}

void Session::resume() noexcept {
  if (impl_ != nullptr && !impl_->birth().is_inherited()) impl_->membership()->resume();
}

std::size_t Session::sub_channels(std::string_view channel) const {
  return usable(impl_).membership()->config().find(channel).size();
}

int Session::anchor() { return Entered(impl_)->membership()->anchor().release(); }

std::string Session::name() const { return usable(impl_).membership()->name(); }

std::uint64_t Session::size() const { return usable(impl_).membership()->client().size(); }

std::uint64_t Session::counter(Counter which) const { return usable(impl_).membership()->counter(which); }

}  // namespace shmbroker
