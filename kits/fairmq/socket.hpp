// A socket has a sender, a receiver or both on the queue of each of its addresses.
//
// A pair has two queues. A request carries a first part that names its requester's own queue for replies.
#pragma once

#include <fairmq/Socket.h>

#include <map>
#include <memory>

#include "message.hpp"
#include "os/fd.hpp"

namespace shmbroker::fairmq {

using SharedPoller = std::shared_ptr<shmbroker::Poller>;

/// Nothing wakes a poller when a socket that binds gets its first peer, so it looks this often.
constexpr milliseconds blind_pause{10};

class Socket final : public mq::Socket {
 public:
  Socket(Context& context, mq::TransportFactory* factory, const std::string& type, const std::string& name);
  ~Socket() override { leave(); }

  [[nodiscard]] std::string GetId() const override { return id_; }
  bool Bind(const std::string& address) override { return attach(address, true); }
  bool Connect(const std::string& address) override { return attach(address, false); }
  void Close() override { leave(); }

  std::int64_t Send(mq::MessagePtr& message, int timeout) override;
  std::int64_t Send(mq::Parts::container& parts, int timeout) override;
  std::int64_t Receive(mq::MessagePtr& message, int timeout) override;
  std::int64_t Receive(mq::Parts::container& parts, int timeout) override;

  void SetOption(const std::string& option, const void* value, std::size_t size) override;
  void GetOption(const std::string& option, void* value, std::size_t* size) override;
  int Events(std::uint32_t* events) override;
  void SetLinger(int value) override { options_["linger"] = value; }
  [[nodiscard]] int GetLinger() const override { return options_.at("linger"); }
  void SetSndBufSize(int value) override { options_["snd-hwm"] = value; }
  [[nodiscard]] int GetSndBufSize() const override { return options_.at("snd-hwm"); }
  void SetRcvBufSize(int value) override { options_["rcv-hwm"] = value; }
  [[nodiscard]] int GetRcvBufSize() const override { return options_.at("rcv-hwm"); }
  void SetSndKernelSize(int value) override { options_["snd-size"] = value; }
  [[nodiscard]] int GetSndKernelSize() const override { return options_.at("snd-size"); }
  void SetRcvKernelSize(int value) override { options_["rcv-size"] = value; }
  [[nodiscard]] int GetRcvKernelSize() const override { return options_.at("rcv-size"); }

  [[nodiscard]] unsigned long GetBytesTx() const override { return sent_.bytes; }
  [[nodiscard]] unsigned long GetBytesRx() const override { return received_.bytes; }
  [[nodiscard]] unsigned long GetMessagesTx() const override { return sent_.messages; }
  [[nodiscard]] unsigned long GetMessagesRx() const override { return received_.messages; }
  [[nodiscard]] unsigned long GetNumberOfConnectedPeers() const override;

  /// It takes the message that it finds, for the next Receive.
  bool has_input();
  [[nodiscard]] bool has_output();
  /// Has `poller` wake for those, and for nothing else of this socket. False if it cannot tell of them all.
  bool enlist(const SharedPoller& poller, bool for_input, bool for_output);

 private:
  enum class Type : std::uint8_t { push, pull, pair, req, rep };

  template <class End>
  struct Attached {
    End end;
    bool is_bound = false;
    SharedPoller poller{};  // that it is a member of

    void move_to(const SharedPoller& next) {
      if (poller == next) return;
      if (poller) std::exchange(poller, nullptr)->remove(end);
      if (next) next->add(end, 0);
      poller = next;
    }
  };

  /// One thread counts, and another reads.
  struct Traffic {
    std::atomic<unsigned long> messages{0};
    std::atomic<unsigned long> bytes{0};

    std::int64_t count(std::uint64_t size) {
      messages.store(messages.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      bytes.store(bytes.load(std::memory_order_relaxed) + size, std::memory_order_relaxed);
      return static_cast<std::int64_t>(size);
    }
  };

  bool attach(const std::string& address, bool binds);
  template <class End>
  End open(End (Session::*how)(std::string_view, const ChannelOptions&), const std::string& channel,
           const char* buffer);
  void leave() noexcept;

  [[nodiscard]] bool may_send() const {
    return type_ != Type::pull && (type_ == Type::rep) == is_in_request_;
  }
  [[nodiscard]] bool may_receive() const {
    return type_ != Type::push && (type_ == Type::req) == is_in_request_;
  }
  static bool has_peer(const Attached<Sender>& out) { return !out.is_bound || out.end.receivers() != 0; }

  /// These give a TransferCode.
  template <class Attempt>
  std::int64_t persist(int timeout, Attempt attempt);
  std::int64_t transmit(shmbroker::Message& message, int timeout);
  std::int64_t fetch(int timeout);
  bool try_send(shmbroker::Message& message, milliseconds patience);
  bool try_fetch(milliseconds patience);
  void reply(shmbroker::Message& message);
  void sleep(bool for_input, milliseconds patience);

  Context& context_;
  Type type_;
  std::string name_;
  std::string id_;
  std::map<std::string, int> options_{
      {"linger", 1000}, {"snd-hwm", 1000}, {"rcv-hwm", 1000}, {"snd-size", -1}, {"rcv-size", -1}};
  SharedPoller own_poller_ = std::make_shared<shmbroker::Poller>();
  std::vector<Attached<Sender>> outs_;
  std::vector<Attached<Receiver>> ins_;
  std::vector<os::Fd> ports_;  // they keep other sockets from binding there
  std::size_t out_turn_ = 0;
  std::size_t in_turn_ = 0;
  shmbroker::Message input_;
  std::vector<shmbroker::Message> parts_;  // empty between calls
  bool is_in_request_ = false;
  std::string reply_channel_;
  shmbroker::Message reply_address_;  // that name, which each request shares, so that it needs no memory
  std::map<std::string, Sender> requesters_;
  Traffic sent_;
  Traffic received_;
};

}  // namespace shmbroker::fairmq
