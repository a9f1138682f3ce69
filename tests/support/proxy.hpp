#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

namespace penstock::testing {

// A TCP proxy on loopback that injects faults: it can drop, stall, redirect or rewrite connections.
class proxy {
 public:
  explicit proxy(const std::string& server_url);
  proxy(const proxy&) = delete;
  proxy& operator=(const proxy&) = delete;
  ~proxy();

  // Applies to new connections.
  void redirect(const std::string& server_url);

  void drop_connections() { ++generation_; }

  // Open connections stay open but forward no more data.
  void stall_connections() { first_unstalled_index_ = ++connection_count_; }

  // Drops the connection that carries the `count`th byte that the server sends from now on.
  void drop_after_bytes(std::int64_t count) { bytes_until_drop_ = count; }

  // Forwards the next COMMIT that follows `text` on a connection, and drops the connection before the response.
  // Requires an unencrypted connection.
  void drop_commit_response_after(const char* text) { marker_ = text; }

  // Replaces `text` with `replacement`, which must not be longer and is padded with spaces. Call it before any client
  // connects. Requires an unencrypted connection.
  void replace_in_requests(const std::string& text, std::string replacement);

  [[nodiscard]] int get_drop_count() const { return drop_count_; }

  std::string url;  // the server's URL with the proxy's port

 private:
  void accept_connections(const std::stop_token& stop);
  void relay_connection(int client, int server, const std::stop_token& stop);

  int listener_;
  std::atomic<int> server_port_ = 0;
  std::atomic<int> generation_ = 0;
  std::atomic<int> connection_count_ = 0;
  std::atomic<int> first_unstalled_index_ = 0;
  std::atomic<int> drop_count_ = 0;
  std::atomic<std::int64_t> bytes_until_drop_ = 0;
  std::atomic<const char*> marker_ = nullptr;
  std::string replaced_text_;
  std::string replacement_;
  std::jthread acceptor_;
};

int find_free_port();

}  // namespace penstock::testing
