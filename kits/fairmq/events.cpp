#include "events.hpp"

#include <fairlogger/Logger.h>

#include <charconv>
#include <condition_variable>

namespace shmbroker::fairmq {
namespace {

mq::RegionInfo ended(const mq::RegionInfo& info) {
  return {info.managed, info.id, nullptr, 0, info.flags, mq::RegionEvent::destroyed};
}

}  // namespace

void RegionEvents::subscribe(mq::RegionEventCallback callback) {
  unsubscribe();
  teller_ = std::jthread([this, callback = std::move(callback)](const std::stop_token& stop) {
    std::mutex unused;
    std::unique_lock lock(unused);
    try {
      for (std::condition_variable_any pause; !stop.stop_requested();
           pause.wait_for(lock, stop, milliseconds(50), [] { return false; }))
        tell(callback);
    } catch (const Error& error) {
      LOG(error) << "No more region events come: " << error.what();
    }
  });
}

std::vector<mq::RegionInfo> RegionEvents::list() {
  look();
  const std::lock_guard lock(mutex_);
  std::vector<mq::RegionInfo> all;
  all.reserve(latest_.size());
  for (const auto& [key, info] : latest_) all.push_back(info);
  return all;
}

RegionEvents::Memories RegionEvents::look() {
  const std::lock_guard lock(mutex_);
  Memories now;
  for (const MemoryRange& range : session_.memories()) {
    if (!range.name.starts_with(range.is_region ? region_word : segment_word)) continue;
    std::uint64_t id = range.tag;
    if (!range.is_region)
      std::from_chars(range.name.data() + segment_word.size(), std::to_address(range.name.end()), id);
    now[range.serial] = {
        {!range.is_region, id, const_cast<std::byte*>(range.bytes.data()), range.bytes.size(),
         static_cast<std::int64_t>(range.flags), mq::RegionEvent::created},
        range.mapping};
  }
  for (auto& [key, info] : latest_) info = ended(info);
  for (const auto& [serial, memory] : now) latest_[{!memory.info.managed, memory.info.id}] = memory.info;
  // A region that was destroyed lasts until its last message. It is over for the subscriber once a later one
  // has its id.
  std::erase_if(now, [&](const auto& known) {
    const mq::RegionInfo& info = known.second.info;
    return latest_.at({!info.managed, info.id}).ptr != info.ptr;
  });
  return now;
}

void RegionEvents::tell(const mq::RegionEventCallback& callback) {
  Memories now = look();
  for (const auto& [serial, memory] : told_) {
    if (!now.contains(serial)) callback(ended(memory.info));
  }
  for (const auto& [serial, memory] : now) {
    if (!told_.contains(serial)) callback(memory.info);
  }
  told_ = std::move(now);
}

}  // namespace shmbroker::fairmq
