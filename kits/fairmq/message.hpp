#pragma once

#include <fairmq/Message.h>

#include "context.hpp"

namespace shmbroker::fairmq {

/// One of 0 bytes has no buffer. One that was sent has none either, but still tells its size.
class Message final : public mq::Message {
 public:
  Message(Context& context, mq::TransportFactory* factory) : mq::Message(factory), context_(context) {}

  void Rebuild() override { hold({}); }
  void Rebuild(mq::Alignment /*alignment*/) override { hold({}); }
  void Rebuild(std::size_t size) override { Rebuild(size, {0}); }
  void Rebuild(std::size_t size, mq::Alignment alignment) override {
    hold({});
    if (size != 0) hold(context_.allocate(size, alignment.alignment));
  }
  void Rebuild(void* data, std::size_t size, mq::FreeFn* free, void* hint) override;

  /// FairMQ lets any holder write, also to a buffer that is shared.
  [[nodiscard]] void* GetData() const override { return const_cast<std::byte*>(bytes_.data()); }
  [[nodiscard]] std::size_t GetSize() const override { return bytes_.size(); }
  bool SetUsedSize(std::size_t size, mq::Alignment alignment) override;
  [[nodiscard]] mq::Transport GetType() const override { return mq::Transport::SHM; }
  void Copy(const mq::Message& other) override;

  void hold(shmbroker::Message buffer) {
    buffer_ = std::move(buffer);
    bytes_ = buffer_.size() == 0 ? std::span<const std::byte>() : buffer_.bytes();
  }
  /// It is empty if this message was sent already.
  shmbroker::Message& to_send() {
    if (!buffer_ && bytes_.empty()) buffer_ = context_.allocate(0, 0);
    return buffer_;
  }

 private:
  Context& context_;
  shmbroker::Message buffer_;
  std::span<const std::byte> bytes_;
};

}  // namespace shmbroker::fairmq
