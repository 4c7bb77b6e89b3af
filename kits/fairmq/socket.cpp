#include "socket.hpp"

#include <fairlogger/Logger.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/tools/Unique.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include <shmbroker/config_file.hpp>

namespace shmbroker::fairmq {
namespace {

constexpr auto code(mq::TransferCode which) { return static_cast<std::int64_t>(which); }

constexpr std::array<std::string_view, 5> type_names{"push", "pull", "pair", "req", "rep"};
/// What a buffer size of 0, which has no limit in FairMQ, stands for.
constexpr std::size_t largest_buffer = 65536;
constexpr milliseconds slice{100};

std::size_t index_of_type(const std::string& type) {
  const auto* const found = std::ranges::find(type_names, type);
  if (found != type_names.end()) return static_cast<std::size_t>(found - type_names.begin());
  throw mq::SocketError("shmem has no " + quote(type) +
                        " sockets; use push, pull, pair, req or rep, or give the channel transport=zeromq");
}

/// No descriptor if the port is taken. FairMQ then tries others.
os::Fd take_port(const std::string& channel) {
  os::Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const auto port = static_cast<std::uint16_t>(std::stoi(channel.substr(channel.rfind(':') + 1)));
  const sockaddr_in place{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 ||
      ::listen(socket.get(), 0) != 0)
    socket.reset();
  return socket;
}

Message& ours(const mq::MessagePtr& message) { return static_cast<Message&>(*message); }

}  // namespace

Socket::Socket(Context& context, mq::TransportFactory* factory, const std::string& type,
               const std::string& name)
    : mq::Socket(factory),
      context_(context),
      type_(static_cast<Type>(index_of_type(type))),
      name_(name),
      id_(factory->GetId() + "." + name + "." + type) {}

bool Socket::attach(const std::string& address, bool binds) try {
  const std::string channel = channel_at(address);
  if (binds && channel.starts_with("tcp://")) {
    os::Fd port = take_port(channel);
    if (!port) return false;
    ports_.push_back(std::move(port));
  }
  const auto way = [&](bool is_from_bind) {
    return type_ != Type::pair ? channel : channel + (is_from_bind ? " from bind" : " from connect");
  };
  if (type_ == Type::req && ins_.empty()) {
    reply_channel_ = "replies " + mq::tools::Uuid();
    reply_address_ = context_.allocate(reply_channel_.size(), 0);
    std::ranges::copy(std::as_bytes(std::span(reply_channel_)), reply_address_.writable().begin());
    ins_.push_back({open(&Session::receiver, reply_channel_, "rcv-hwm")});
  }
  if (type_ != Type::push && type_ != Type::req)
    ins_.push_back({open(&Session::receiver, way(!binds), "rcv-hwm")});
  if (type_ != Type::pull && type_ != Type::rep)
    outs_.push_back({open(&Session::sender, way(binds), "snd-hwm"), binds});
  return true;
} catch (const Error& error) {
  LOG(error) << "Socket " << id_ << " cannot use " << address << ": " << error.what();
  return false;
}

template <class End>
End Socket::open(End (Session::*how)(std::string_view, const ChannelOptions&), const std::string& channel,
                 const char* buffer) {
  const auto size = static_cast<std::size_t>(options_.at(buffer));
  // Receivers do not balance: in FairMQ a message stays with the peer whose turn it was.
  ChannelOptions options{.link = Link::ring,
                         .balance = false,
                         .buffer = size == 0 ? largest_buffer : std::min(size, 8 * largest_buffer),
                         .transient = true};
  if (!name_.empty()) options.label = name_.ends_with("[0]") ? name_.substr(0, name_.size() - 3) : name_;
  try {
    return (context_.session.*how)(channel, options);
  } catch (const Error& error) {
    if (error.errc() != Errc::conflict) throw;
    options.link.reset();  // a program on the SDK itself was first
    return (context_.session.*how)(channel, options);
  }
}

/// What is queued outlasts this socket once a peer is there.
void Socket::leave() noexcept {
  const Clock::time_point end = Clock::now() + milliseconds(GetLinger());
  for (Attached<Sender>& out : outs_) {
    try {
      if (out.end.try_drain(0, milliseconds(0)) != Status::ok)
        static_cast<void>(
            out.end.try_wait_for_receivers(1, GetLinger() < 0 ? Timeout::never() : end - Clock::now()));
    } catch (const Error&) {  // the session has ended
    }
  }
  outs_.clear();
  ins_.clear();
  requesters_.clear();
  ports_.clear();
}

std::int64_t Socket::Send(mq::MessagePtr& message, int timeout) {
  if (!message || !ours(message).to_send()) return code(mq::TransferCode::error);
  if (type_ == Type::req) {
    mq::Parts::container one;
    one.push_back(std::move(message));
    const std::int64_t result = Send(one, timeout);
    message = std::move(one.front());
    return result;
  }
  const std::int64_t result = transmit(ours(message).to_send(), timeout);
  return result < 0 ? result : sent_.count(message->GetSize());
}

std::int64_t Socket::Send(mq::Parts::container& parts, int timeout) {
  if (type_ == Type::req && !reply_address_) return code(mq::TransferCode::error);
  std::uint64_t size = 0;
  for (const mq::MessagePtr& part : parts) {
    if (!part || !ours(part).to_send()) return code(mq::TransferCode::error);
    size += part->GetSize();
  }
  parts_.clear();
  if (type_ == Type::req) parts_.push_back(reply_address_.share());
  if (parts.empty()) parts_.push_back(context_.allocate(0, 0));
  const std::size_t first = parts_.size();
  for (const mq::MessagePtr& part : parts) parts_.push_back(std::move(ours(part).to_send()));

  shmbroker::Message whole = shmbroker::Message::join(parts_);
  const std::int64_t result = transmit(whole, timeout);
  if (result >= 0) return sent_.count(size);
  whole.split(parts_);
  for (std::size_t index = 0; index < parts.size(); ++index)
    ours(parts[index]).hold(std::move(parts_[first + index]));
  parts_.clear();
  return result;
}

std::int64_t Socket::Receive(mq::MessagePtr& message, int timeout) {
  if (const std::int64_t result = fetch(timeout); result < 0) return result;
  const std::size_t count = input_.part_count();
  if (count != (type_ == Type::rep ? 2 : 1))
    throw mq::SocketError("Socket " + id_ + " has got a message of several parts; receive it into Parts");
  if (type_ == Type::rep) input_ = std::move(input_.split().back());
  ours(message).hold(std::move(input_));
  return received_.count(message->GetSize());
}

std::int64_t Socket::Receive(mq::Parts::container& parts, int timeout) {
  if (const std::int64_t result = fetch(timeout); result < 0) return result;
  parts_.resize(input_.part_count());
  input_.split(parts_);
  parts.reserve(parts.size() + parts_.size());
  std::uint64_t size = 0;
  for (shmbroker::Message& part : std::span(parts_).subspan(type_ == Type::rep ? 1 : 0)) {
    size += part.size();
    ours(parts.emplace_back(std::make_unique<Message>(context_, GetTransport()))).hold(std::move(part));
  }
  parts_.clear();
  return received_.count(size);
}

template <class Attempt>
std::int64_t Socket::persist(int timeout, Attempt attempt) {
  // The clock is read only after a first slice, which nearly always succeeds.
  const milliseconds first = timeout < 0 ? slice : std::min(slice, milliseconds(timeout));
  if (attempt(context_.is_interrupted.load(std::memory_order_relaxed) ? milliseconds(0) : first)) [[likely]]
    return 0;
  const Clock::time_point end = Clock::now() + milliseconds(timeout) - first;
  while (!context_.is_interrupted) {
    const auto left = timeout < 0 ? slice : std::chrono::ceil<milliseconds>(end - Clock::now());
    if (left.count() <= 0) return code(mq::TransferCode::timeout);
    if (attempt(std::min(slice, left))) return 0;
  }
  return code(mq::TransferCode::interrupted);
}

std::int64_t Socket::transmit(shmbroker::Message& message, int timeout) {
  if (!may_send()) return code(mq::TransferCode::error);
  if (type_ == Type::rep) {
    reply(message);
    return 0;
  }
  const std::int64_t result =
      persist(timeout, [&](milliseconds patience) { return try_send(message, patience); });
  is_in_request_ = type_ == Type::req && result == 0;
  return result;
}

std::int64_t Socket::fetch(int timeout) {
  if (!may_receive()) return code(mq::TransferCode::error);
  const std::int64_t result = persist(timeout, [&](milliseconds patience) { return try_fetch(patience); });
  if (result != 0) return result;
  is_in_request_ = type_ == Type::rep;
  if (is_in_request_)
    reply_channel_.assign(reinterpret_cast<const char*>(input_.bytes().data()), input_.size());
  return 0;
}

bool Socket::try_send(shmbroker::Message& message, milliseconds patience) {
  if (outs_.size() == 1 && has_peer(outs_.front())) [[likely]]
    return outs_.front().end.try_send(message, patience) == Status::ok;
  for (std::optional<Clock::time_point> end;;
       sleep(false, std::chrono::ceil<milliseconds>(*end - Clock::now()))) {
    for (std::size_t left = outs_.size(); left > 0; --left) {
      Attached<Sender>& out = outs_[out_turn_++ % outs_.size()];
      if (has_peer(out) && out.end.try_send(message, milliseconds(0)) == Status::ok) return true;
    }
    if (!end) end = Clock::now() + patience;
    if (Clock::now() >= *end) return false;
  }
}

bool Socket::try_fetch(milliseconds patience) {
  for (std::optional<Clock::time_point> end; !input_;) {
    for (std::size_t left = ins_.size(); left > 0; --left) {
      Receiver& in = ins_.size() == 1 ? ins_.front().end : ins_[in_turn_++ % ins_.size()].end;
      Result<shmbroker::Message> next = Status::ok;
      // FairMQ knows no end of a stream.
      do next = in.try_receive(ins_.size() == 1 ? patience : milliseconds(0));
      while (!next && next.status() != Status::timeout);
      input_ = std::move(*next);
      if (input_) return true;
    }
    if (ins_.size() == 1 || patience.count() == 0) return false;
    if (!end) end = Clock::now() + patience;
    if (Clock::now() >= *end) return false;
    sleep(true, std::chrono::ceil<milliseconds>(*end - Clock::now()));
  }
  return true;
}

/// A reply to a requester that has left is discarded with its queue.
void Socket::reply(shmbroker::Message& message) {
  is_in_request_ = false;
  if (!requesters_.contains(reply_channel_)) {
    std::erase_if(requesters_, [](const auto& known) { return known.second.receivers() == 0; });
    requesters_.emplace(reply_channel_, open(&Session::sender, reply_channel_, "snd-hwm"));
  }
  const auto requester = requesters_.find(reply_channel_);
  static_cast<void>(requester->second.try_send(message, milliseconds(0)));
  if (requester->second.receivers() == 0) requesters_.erase(requester);
}

void Socket::sleep(bool for_input, milliseconds patience) {
  std::uint64_t tag = 0;
  if (!enlist(own_poller_, for_input, !for_input)) patience = std::min(patience, blind_pause);
  static_cast<void>(own_poller_->try_wait({&tag, 1}, patience));
}

bool Socket::has_input() { return may_receive() && try_fetch(milliseconds(0)); }

bool Socket::has_output() {
  return may_send() && (type_ == Type::rep || std::ranges::any_of(outs_, [](const Attached<Sender>& out) {
                          return has_peer(out) && out.end.has_room();
                        }));
}

bool Socket::enlist(const SharedPoller& poller, bool for_input, bool for_output) {
  for (Attached<Receiver>& in : ins_) in.move_to(for_input && may_receive() ? poller : nullptr);
  for_output = for_output && may_send();
  for (Attached<Sender>& out : outs_) out.move_to(for_output && has_peer(out) ? poller : nullptr);
  return !for_output || std::ranges::all_of(outs_, has_peer);
}

unsigned long Socket::GetNumberOfConnectedPeers() const {
  unsigned long count = 0;
  for (const Attached<Sender>& out : outs_) count += out.end.receivers();
  for (const Attached<Receiver>& in : ins_) count += outs_.empty() ? in.end.senders() : 0;
  return count;
}

/// As with ZeroMQ, the descriptor tells of a change after the last call of this.
int Socket::Events(std::uint32_t* events) {
  *events = (has_input() ? 1U : 0U) | (has_output() ? 2U : 0U);
  std::uint64_t tag = 0;
  enlist(own_poller_, (*events & 1U) == 0, (*events & 2U) == 0);
  static_cast<void>(own_poller_->try_wait({&tag, 1}, milliseconds(0)));
  return 0;
}

void Socket::SetOption(const std::string& option, const void* value, std::size_t size) {
  if (!options_.contains(option) || size != sizeof(int)) {
    LOG(error) << "Socket " << id_ << " has no option " << quote(option) << " of " << size << " bytes to set";
    return;
  }
  std::memcpy(&options_[option], value, size);
}

void Socket::GetOption(const std::string& option, void* value, std::size_t* size) {
  if ((!options_.contains(option) && option != "fd" && option != "events" && option != "rcv-more") ||
      *size < sizeof(int)) {
    LOG(error) << "Socket " << id_ << " has no option " << quote(option) << " of " << *size
               << " bytes to get";
    return;
  }
  int number = options_.contains(option) ? options_[option] : 0;
  if (option == "fd") {
    enlist(own_poller_, true, true);
    number = own_poller_->fd();
  }
  if (std::uint32_t events = 0; option == "events" && Events(&events) == 0) number = static_cast<int>(events);
  std::memcpy(value, &number, *size = sizeof number);
}

}  // namespace shmbroker::fairmq
