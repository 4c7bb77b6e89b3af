#include <fairmq/TransportFactory.h>
#include <fairmq/Transports.h>
#include <fairmq/tools/Unique.h>

#include "events.hpp"
#include "poller.hpp"
#include "region.hpp"

namespace shmbroker::fairmq {
namespace {

mq::RegionBulkCallback in_bulk(mq::RegionCallback callback) {
  if (!callback) return nullptr;
  return [callback = std::move(callback)](const std::vector<mq::RegionBlock>& blocks) {
    for (const mq::RegionBlock& block : blocks) callback(block.ptr, block.size, block.hint);
  };
}

class Factory final : public mq::TransportFactory {
 public:
  Factory(const std::string& id, const mq::ProgOptions* config)
      : mq::TransportFactory(id), context_(id, config) {}

  mq::MessagePtr CreateMessage() override { return std::make_unique<Message>(context_, this); }
  mq::MessagePtr CreateMessage(mq::Alignment /*alignment*/) override { return CreateMessage(); }
  mq::MessagePtr CreateMessage(std::size_t size) override { return built(size); }
  mq::MessagePtr CreateMessage(std::size_t size, mq::Alignment alignment) override {
    return built(size, alignment);
  }
  mq::MessagePtr CreateMessage(void* data, std::size_t size, mq::FreeFn* free, void* hint) override {
    return built(data, size, free, hint);
  }
  mq::MessagePtr CreateMessage(mq::UnmanagedRegionPtr& region, void* data, std::size_t size,
                               void* hint) override {
    auto* const own = dynamic_cast<Region*>(region.get());
    if (own == nullptr)
      throw mq::TransportError("the region is of another transport; create it for this channel");
    auto message = std::make_unique<Message>(context_, this);
    message->hold(own->message(data, size, hint));
    return message;
  }

  mq::SocketPtr CreateSocket(const std::string& type, const std::string& name) override {
    return std::make_unique<Socket>(context_, this, type, name);
  }

  [[nodiscard]] mq::PollerPtr CreatePoller(const std::vector<mq::Channel>& channels) const override {
    auto poller = std::make_unique<Poller>();
    for (const mq::Channel& channel : channels) poller->add(channel);
    return poller;
  }
  [[nodiscard]] mq::PollerPtr CreatePoller(const std::vector<mq::Channel*>& channels) const override {
    auto poller = std::make_unique<Poller>();
    for (const mq::Channel* channel : channels) poller->add(*channel);
    return poller;
  }
  [[nodiscard]] mq::PollerPtr CreatePoller(
      const std::unordered_map<std::string, std::vector<mq::Channel>>& all,
      const std::vector<std::string>& names) const override {
    auto poller = std::make_unique<Poller>();
    for (const std::string& name : names) {
      if (!all.contains(name))
        throw mq::PollerError("the device has no channel " + quote(name) + "; correct the name");
      poller->name_next(name);
      for (const mq::Channel& channel : all.at(name)) poller->add(channel);
    }
    return poller;
  }

  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, mq::RegionBulkCallback callback,
                                               mq::RegionConfig config) override {
    return std::make_unique<Region>(context_, this, size, std::move(callback), config);
  }
  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, mq::RegionCallback callback,
                                               mq::RegionConfig config) override {
    return CreateUnmanagedRegion(size, in_bulk(callback), config);
  }
  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, mq::RegionBulkCallback callback,
                                               const std::string& path, int flags,
                                               mq::RegionConfig config) override {
    return CreateUnmanagedRegion(size, config.userFlags, callback, path, flags, config);
  }
  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, mq::RegionCallback callback,
                                               const std::string& path, int flags,
                                               mq::RegionConfig config) override {
    return CreateUnmanagedRegion(size, config.userFlags, in_bulk(callback), path, flags, config);
  }
  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, std::int64_t user_flags,
                                               mq::RegionCallback callback, const std::string& path,
                                               int flags, mq::RegionConfig config) override {
    return CreateUnmanagedRegion(size, user_flags, in_bulk(callback), path, flags, config);
  }
  mq::UnmanagedRegionPtr CreateUnmanagedRegion(std::size_t size, std::int64_t user_flags,
                                               mq::RegionBulkCallback callback, const std::string& path,
                                               int flags, mq::RegionConfig config) override {
    config.userFlags = user_flags;
    config.path = path;
    config.creationFlags = flags;
    return CreateUnmanagedRegion(size, callback, config);
  }

  void SubscribeToRegionEvents(mq::RegionEventCallback callback) override {
    events_.subscribe(std::move(callback));
  }
  bool SubscribedToRegionEvents() override { return events_.is_subscribed(); }
  void UnsubscribeFromRegionEvents() override { events_.unsubscribe(); }
  std::vector<mq::RegionInfo> GetRegionInfo() override { return events_.list(); }

  [[nodiscard]] mq::Transport GetType() const override { return mq::Transport::SHM; }
  void Interrupt() override { context_.is_interrupted = true; }
  void Resume() override { context_.is_interrupted = false; }
  void Reset() override {}

 private:
  template <class... How>
  mq::MessagePtr built(How... how) {
    auto message = std::make_unique<Message>(context_, this);
    message->Rebuild(how...);
    return message;
  }

  Context context_;
  RegionEvents events_{context_.session};
};

std::shared_ptr<mq::TransportFactory> create(const std::string& /*type*/, const std::string& id,
                                             const mq::ProgOptions* config) {
  return std::make_shared<Factory>(id.empty() ? mq::tools::Uuid() : id, config);
}

}  // namespace
}  // namespace shmbroker::fairmq

/// For switch.cpp.
extern "C" SHMBROKER_API const auto shmbroker_fairmq_create = &shmbroker::fairmq::create;
