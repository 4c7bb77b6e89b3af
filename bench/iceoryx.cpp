// iceoryx 2.0, lossless: the untyped API, a polling subscriber, and its deepest queue.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <optional>
#include <thread>

#include "drivers.hpp"

namespace bench {
namespace {

class IceoryxPort {
 public:
  explicit IceoryxPort(const Setup& setup) : size_(static_cast<std::uint32_t>(setup.size)) {
    iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                             iox::log::LogLevelOutput::kHideLogLevel);
    iox::runtime::PoshRuntime::initRuntime(setup.first ? iox::RuntimeName_t("shmbench-first")
                                                       : iox::RuntimeName_t("shmbench-second"));
    const iox::capro::ServiceDescription forth("shmbench", "pair", "forth");
    const iox::capro::ServiceDescription back("shmbench", "pair", "back");
    if (setup.receives()) {
      iox::popo::SubscriberOptions options;
      options.queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER;
      in_ = std::make_unique<iox::popo::UntypedSubscriber>(setup.first ? back : forth, options);
    }
    if (setup.sends()) {
      iox::popo::PublisherOptions options;
      options.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
      out_ = std::make_unique<iox::popo::UntypedPublisher>(setup.first ? forth : back, options);
      while (!out_->hasSubscribers()) std::this_thread::yield();
    }
  }

  void send(std::uint64_t number) {
    const auto chunk = out_->loan(size_);
    if (chunk.has_error()) throw std::runtime_error("iceoryx has no chunk");
    std::memcpy(chunk.value(), &number, sizeof number);
    out_->publish(chunk.value());
  }

  std::uint64_t receive() {
    for (;;) {
      const auto chunk = in_->take();
      if (chunk.has_error()) continue;
      std::uint64_t number = 0;
      std::memcpy(&number, chunk.value(), sizeof number);
      in_->release(chunk.value());
      return number;
    }
  }

 private:
  std::uint32_t size_;
  std::unique_ptr<iox::popo::UntypedPublisher> out_;
  std::unique_ptr<iox::popo::UntypedSubscriber> in_;
};

}  // namespace

Iceoryx::Iceoryx()
    : config_(std::filesystem::temp_directory_path() / ("shmbench-" + std::to_string(::getpid()) + ".toml")) {
  std::ofstream(config_) << "[general]\nversion = 1\n[[segment]]\n"
                            "[[segment.mempool]]\nsize = 128\ncount = 1024\n"
                            "[[segment.mempool]]\nsize = 1048576\ncount = 300\n";
  daemon_ = start_program({"iox-roudi", "--config-file", config_});
  measure({.duration = std::chrono::milliseconds(1)});  // returns once its start no longer takes a core
}

Iceoryx::~Iceoryx() {
  stop_program(daemon_);
  std::error_code ignored;
  std::filesystem::remove(config_, ignored);
}

double Iceoryx::measure(Setup setup) { return drive<IceoryxPort>(setup); }

}  // namespace bench
