#pragma once

#include <fairmq/Channel.h>
#include <fairmq/Poller.h>

#include "socket.hpp"

namespace shmbroker::fairmq {

class Poller final : public mq::Poller {
 public:
  /// The channels that are added from now on go by that name.
  void name_next(const std::string& name) { starts_[name] = members_.size(); }
  void add(const mq::Channel& channel);

  void Poll(int timeout) override;
  bool CheckInput(int index) override { return member(0, index).has_input; }
  bool CheckOutput(int index) override { return member(0, index).has_output; }
  bool CheckInput(const std::string& name, int index) override {
    return member(start_of(name), index).has_input;
  }
  bool CheckOutput(const std::string& name, int index) override {
    return member(start_of(name), index).has_output;
  }

 private:
  struct Member {
    Socket* socket;
    bool has_input = false;
    bool has_output = false;
  };

  bool look();
  [[nodiscard]] std::size_t start_of(const std::string& name) const;
  [[nodiscard]] const Member& member(std::size_t start, int index) const;

  std::vector<Member> members_;
  std::map<std::string, std::size_t> starts_;
  SharedPoller poller_ = std::make_shared<shmbroker::Poller>();
};

}  // namespace shmbroker::fairmq
