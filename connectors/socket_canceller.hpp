#pragma once

#include <stop_token>
#include <utility>

#include <sys/socket.h>
#include <unistd.h>

namespace penstock {

// Shuts down `socket` when `stop` is requested, so that a call blocked on it returns. Duplicates the descriptor,
// because a client library may close the original after any error.
class socket_canceller {
 public:
  socket_canceller(int socket, const std::stop_token& stop)
      : socket_{dup(socket)}, callback_(stop, shutdown_action{socket_.value}) {}

  void cancel_now() const { shutdown_action{socket_.value}(); }

 private:
  struct descriptor {
    int value;
    explicit descriptor(int file_descriptor) : value(file_descriptor) {}
    descriptor(const descriptor&) = delete;
    descriptor& operator=(const descriptor&) = delete;
    ~descriptor() { close(value); }
  };
  struct shutdown_action {
    int socket;
    void operator()() const {
      // A zero linger time sends a TCP reset, so a server that is blocked in send() fails and releases its locks.
      const linger abort{.l_onoff = 1, .l_linger = 0};
      setsockopt(socket, SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
      shutdown(socket, SHUT_RDWR);
    }
  };

  descriptor socket_;
  std::stop_callback<shutdown_action> callback_;
};

}  // namespace penstock
