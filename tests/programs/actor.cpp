// A client that a test drives line by line: `VERB KEY=VALUE...` in, and "ok", a result or an error out.
#include <grp.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>

#include "support/payload.hpp"

namespace {

using namespace shmbroker;
using namespace testing;

class Arguments {
 public:
  explicit Arguments(std::istream& words) {
    for (std::string word; words >> word;)
      values_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  [[nodiscard]] std::optional<std::string> text(const std::string& key) const {
    return values_.contains(key) ? std::optional(values_.at(key)) : std::nullopt;
  }
  [[nodiscard]] std::optional<std::uint64_t> number(const std::string& key) const {
    return values_.contains(key) ? std::optional(parse_size(values_.at(key))) : std::nullopt;
  }
  [[nodiscard]] std::uint64_t count() const { return number("count").value_or(1); }
  [[nodiscard]] std::uint64_t size() const { return number("size").value_or(64); }
  [[nodiscard]] std::string channel() const { return text("channel").value_or("c"); }
  [[nodiscard]] ChannelOptions options() const {
    ChannelOptions options{.capacity = number("capacity"), .redeliver = number("redeliver")};
    if (text("link")) options.link = text("link") == "ring" ? Link::ring : Link::zeromq;
    if (text("wait")) options.wait = text("wait") == "spin" ? Wait::spin : Wait::block;
    if (text("pattern"))
      options.pattern = text("pattern") == "request" ? Pattern::request : Pattern::broadcast;
    options.backlog = number("backlog");
    if (options.backlog) options.lossy = true;
    if (text("balance")) options.balance = text("balance") == "true";
    if (text("framing")) options.framing = Framing::every_handle;
    if (text("marks")) options.marks = true;
    if (text("tap")) options.tap = true, options.lossy = text("tap") == "lossy";
    options.senders = number("senders");
    options.retain = number("retain");
    return options;
  }

 private:
  std::map<std::string, std::string> values_;
};

class Actor {
 public:
  std::string act(const std::string& verb, const Arguments& given) {
    const std::map<std::string, std::function<void()>> verbs{
        {"open", [&] { open(given); }},
        {"sender", [&] { out_ = session_.sender(given.channel(), given.options()); }},
        {"receiver", [&] { in_ = session_.receiver(given.channel(), given.options()); }},
        {"endpoints",
         [&] { repeat(given, [&] { more_.emplace_back(session_.sender("c"), session_.receiver("c")); }); }},
        {"send", [&] { send(given); }},
        {"allocate",
         [&] {
           repeat(given, [&] { held_.push_back(numbered(session_.allocate(given.size()), held_.size())); });
         }},
        {"take", [&] { repeat(given, [&] { held_.push_back(in_.receive().value()); }); }},
        {"expect", [&] { repeat(given, [&] { expect(in_.receive().value()); }); }},
        {"forward", [&] { repeat(given, [&] { out_.send(in_.receive().value()); }); }},
        {"mark", [&] { out_.mark(given.number("number").value_or(1)); }},
        {"check", [&] { std::ranges::for_each(held_, number_of); }},
        {"share", [&] { repeat(given, [&] { held_.push_back(held_.back().share()); }); }},
        {"slice", [&] { held_.push_back(held_.back().slice(0, 8)); }},
        {"drop", [&] { held_.erase(held_.begin(), held_.begin() + static_cast<long>(given.count())); }},
        {"acknowledge", [&] { held_.back().acknowledge(); }},
        {"pass_first", [&] { out_.send(std::move(held_.front())), held_.erase(held_.begin()); }},
        {"offer",
         [&] {
           static_cast<void>(Result<int>(out_.try_send(held_.back(), std::chrono::milliseconds(20))).value());
         }},
        {"far_sender", [&] { out_ = Session::open("far").sender(given.channel(), given.options()); }},
        {"collect", [&] { collect(); }},
        {"join", [&] { join(); }},
        {"split", [&] { held_ = Message(std::move(held_.back())).split(); }},
        {"pass", [&] { out_.send_batch(held_), held_.clear(); }},
        {"frames", [&] { repeat(given, [&] { send_frame(given.number("parts").value_or(2)); }); }},
        {"region",
         [&] {
           region_ =
               session_.create_region(given.size(), nullptr, {.name = given.text("name"), .prefault = true});
         }},
        {"block",
         [&] {
           repeat(given, [&] {
             held_.push_back(numbered(region_.message(blocks_ * 64, 64, blocks_), blocks_)), ++blocks_;
           });
         }},
        {"poll", [&] { region_.poll(Timeout::never()); }},
        {"request", [&] { repeat(given, [&] { request(); }); }},
        {"serve", [&] { repeat(given, [&] { serve(); }); }},
        {"scribble", [&] { *const_cast<volatile std::byte*>(held_.at(0).bytes().data()) = {}; }},
        {"limit_locking", [] { limit_locking(); }},
        {"release", [&] { held_.clear(); }},
        {"close", [&] { out_.close(), in_.close(); }},
        {"finish",
         [&] {
           if (out_.finish(std::chrono::seconds(60)) != Status::ok)
             throw std::runtime_error(out_.explain_loss());
         }},
        {"leave", [&] { *this = Actor(); }},
        {"exit", [] { ::_exit(0); }},
        {"abort", [] { std::abort(); }},
        {"exec", [] { ::execlp("sh", "sh", "-c", "echo ok; read -r line", nullptr); }},
        {"fork", [&] { fork_and_wait(); }},
        {"orphan", [] { leave_a_child(); }},
        {"user", [&] { become(given); }},
        {"storm", [] { start_signal_storm(); }},
        {"time_out", [&] { time_out(); }},
        {"reach", [&] { reach(given.text("path").value_or("")); }},
        {"close_fds", [] { ::syscall(SYS_close_range, 3, ~0U, 0); }},
        {"use_up_fds", [&] { use_up_fds(); }},
        {"free_fds", [&] { std::ranges::for_each(std::exchange(fds_, {}), ::close); }},
    };
    if (verb == "framed") return std::to_string(session_.counter(Counter::zeromq_handles));
    if (verb == "missed") return std::to_string(in_.missed());
    if (verb == "status") return std::string(to_string(in_.receive().status()));
    if (verb == "next") return std::to_string(number_of(in_.receive().value()));
    verbs.at(verb)();
    return "ok";
  }

 private:
  static void repeat(const Arguments& given, const std::function<void()>& step) {
    for (std::uint64_t left = given.count(); left > 0; --left) step();
  }

  void open(const Arguments& given) {
    session_ = Session::open(
        given.text("session").value_or("s"),
        {.size = given.number("size"),
         .users = given.text("users") ? std::optional(std::vector{*given.text("users")}) : std::nullopt,
         .owner = given.text("owner"),
         .client_name = given.text("name"),
         .cap = given.number("cap"),
         .reserve = given.number("reserve"),
         .lock = given.text("lock") ? std::optional(true) : std::nullopt,
         .read_only = given.text("read_only").has_value()});
  }

  void send(const Arguments& given) {
    sent_ = given.number("first").value_or(sent_);
    send_numbers(out_, sent_, given.count(), given.size());
    sent_ += given.count();
  }

  /// Keeps every message until the stream ends.
  void collect() {
    while (Result<Message> message = in_.receive()) held_.push_back(std::move(*message));
  }

  void join() {
    Message whole = Message::join(held_);
    held_.clear();
    held_.push_back(std::move(whole));
  }

  /// Every part has the frame's number.
  void send_frame(std::size_t count) {
    std::vector<Message> parts(count);
    for (Message& part : parts) part = numbered(out_.allocate(64), sent_);
    out_.send(Message::join(parts));
    ++sent_;
  }

  void request() {
    const Message reply = out_.request(numbered(out_.allocate(64), sent_++)).value();
    if (number_of(reply) != sent_) throw std::runtime_error("the reply is another's");
  }

  void serve() {
    const std::uint64_t number = number_of(in_.receive().value());
    in_.reply(numbered(session_.allocate(64), number + 1));
  }

  static void limit_locking() {
    const rlimit limit{65536, 65536};
    ::setrlimit(RLIMIT_MEMLOCK, &limit);
  }

  void expect(const Message& message) {
    if (number_of(message) != expected_++)
      throw std::runtime_error("out of order: " + std::to_string(number_of(message)));
  }

  /// The child finds its parent's objects inert, destroys them, and can start afresh.
  void fork_and_wait() {
    if (::fork() != 0) {
      int status = 0;
      if (::wait(&status) < 0 || status != 0)
        throw std::runtime_error("the child ended with " + std::to_string(status));
      return;
    }
    const auto is_inert = [](const std::function<void()>& call) {
      try {
        call();
      } catch (const Error& error) {
        return error.errc() == Errc::forked;
      }
      return false;
    };
    const bool inert = is_inert([&] { static_cast<void>(session_.allocate(1)); }) &&
                       is_inert([&] { out_.send(std::move(held_.at(0))); }) &&
                       is_inert([&] { number_of(held_.at(0)); });
    *this = Actor();
    const bool works = number_of(numbered(Session::open("s").allocate(64), 7)) == 7;
    ::_exit(inert && works ? 0 : 1);
  }

  /// It lives until the test closes our input.
  static void leave_a_child() {
    if (::fork() != 0) return;
    for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) > 0;) {
    }
    ::_exit(0);
  }

  static void become(const Arguments& given) {
    const auto uid = static_cast<uid_t>(given.number("uid").value_or(0));
    const auto group = static_cast<gid_t>(given.number("group").value_or(uid));
    if (::setgroups(1, &group) != 0 || ::setgid(uid) != 0 || ::setuid(uid) != 0)
      throw std::runtime_error("cannot change user");
  }

  static void reach(const std::string& path) {
    if (::access(path.c_str(), F_OK) != 0) throw std::runtime_error(std::generic_category().message(errno));
  }

  void time_out() {
    const auto earliest = std::chrono::steady_clock::now() + std::chrono::milliseconds(30);
    if (in_.try_receive(std::chrono::milliseconds(30)).status() != Status::timeout ||
        std::chrono::steady_clock::now() < earliest) {
      throw std::runtime_error("the time-out was cut short");
    }
  }

  static void start_signal_storm() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    ::sigaction(SIGALRM, &action, nullptr);
    const itimerval each_millisecond{{0, 1000}, {0, 1000}};
    ::setitimer(ITIMER_REAL, &each_millisecond, nullptr);
  }

  void use_up_fds() {
    const rlimit limit{128, 128};
    ::setrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = 0; (fd = ::dup(STDIN_FILENO)) >= 0;) fds_.push_back(fd);
  }

  Session session_;
  Sender out_;
  Receiver in_;
  Region region_;
  std::uint64_t blocks_ = 0;
  std::vector<std::pair<Sender, Receiver>> more_;
  std::vector<Message> held_;
  std::vector<int> fds_;
  std::uint64_t sent_ = 0;
  std::uint64_t expected_ = 0;
};

bool read_line(std::string& line) {
  line.clear();
  for (char next = 0;;) {
    const auto got = ::read(STDIN_FILENO, &next, 1);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0 || next == '\n') return got > 0;
    line += next;
  }
}

}  // namespace

int main() {
  Actor actor;
  for (std::string line; read_line(line);) {
    std::istringstream words(line);
    std::string verb;
    words >> verb;
    try {
      std::cout << actor.act(verb, Arguments(words)) << std::endl;
    } catch (const Error& error) {
      std::cout << error.code().message() << ": " << error.what() << std::endl;
    } catch (const std::exception& error) {
      std::cout << error.what() << std::endl;
    }
  }
}
