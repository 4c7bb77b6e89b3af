// FairMQ's region events: the comings and goings of segments and regions, told on a thread of their own.
#pragma once

#include <fairmq/UnmanagedRegion.h>

#include <map>
#include <mutex>
#include <thread>

#include "context.hpp"

namespace shmbroker::fairmq {

class RegionEvents {
 public:
  explicit RegionEvents(Session& session) : session_(session) {}

  /// In place of the one before. It is not told again what that one was told.
  void subscribe(mq::RegionEventCallback callback);
  void unsubscribe() { teller_ = {}; }
  [[nodiscard]] bool is_subscribed() const { return teller_.joinable(); }
  /// With those that were seen before and have ended, unless another has their id.
  std::vector<mq::RegionInfo> list();

 private:
  struct Memory {
    mq::RegionInfo info;
    std::shared_ptr<const void> mapping;  // a subscriber may use the bytes until it is told of their end
  };
  /// By their serials.
  using Memories = std::map<std::uint64_t, Memory>;

  Memories look();
  void tell(const mq::RegionEventCallback& callback);

  Session& session_;
  Memories told_;
  std::mutex mutex_;
  std::map<std::pair<bool, std::uint64_t>, mq::RegionInfo> latest_;  // by kind and id
  std::jthread teller_;
};

}  // namespace shmbroker::fairmq
