#include "tests/support/proxy.hpp"

#include <list>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <re2/re2.h>
#include <unistd.h>

namespace penstock::testing {
namespace {

constexpr int poll_milliseconds = 10;

sockaddr_in make_loopback_address(int port) {
  return {
      .sin_family = AF_INET, .sin_port = htons(static_cast<std::uint16_t>(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int create_socket() { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

int listen_on_free_port(int& port) {
  const int descriptor = create_socket();
  sockaddr_in address = make_loopback_address(0);
  socklen_t size = sizeof address;
  if (bind(descriptor, std::bit_cast<sockaddr*>(&address), size) != 0 || listen(descriptor, SOMAXCONN) != 0)
    throw std::runtime_error("cannot listen");
  getsockname(descriptor, std::bit_cast<sockaddr*>(&address), &size);
  port = ntohs(address.sin_port);
  return descriptor;
}

int connect_to(int port) {
  const int descriptor = create_socket();
  const sockaddr_in address = make_loopback_address(port);
  if (connect(descriptor, std::bit_cast<const sockaddr*>(&address), sizeof address) != 0)
    shutdown(descriptor, SHUT_RDWR);
  return descriptor;
}

std::string receive_bytes(int from) {
  std::string bytes(std::size_t{1} << 16, '\0');
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(read(from, bytes.data(), bytes.size()), 0)));
  return bytes;
}

bool send_bytes(std::string_view bytes, int to) {
  return !bytes.empty() && std::cmp_equal(send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

}  // namespace

proxy::proxy(const std::string& server_url) : url(server_url) {
  int port = 0;
  listener_ = listen_on_free_port(port);
  redirect(server_url);
  RE2::Replace(&url, R"(:\d+$)", fmt::format(":{}", port));
  acceptor_ = std::jthread([this](const std::stop_token& stop) { accept_connections(stop); });
}

proxy::~proxy() {
  acceptor_ = {};
  close(listener_);
}

void proxy::redirect(const std::string& server_url) {
  server_port_ = std::stoi(server_url.substr(server_url.rfind(':') + 1));
}

void proxy::replace_in_requests(const std::string& text, std::string replacement) {
  replacement.resize(text.size(), ' ');
  replaced_text_ = text;
  replacement_ = std::move(replacement);
}

void proxy::accept_connections(const std::stop_token& stop) {
  std::list<std::jthread> relays;
  while (!stop.stop_requested()) {
    if (pollfd listener_poll{listener_, POLLIN, 0}; poll(&listener_poll, 1, poll_milliseconds) != 1) continue;
    relays.emplace_back([this, stop, client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)] {
      const int server = connect_to(server_port_);
      for (const int enabled = 1; const int descriptor : {client, server})
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
      relay_connection(client, server, stop);
      close(client);
      close(server);
    });
  }
}

void proxy::relay_connection(int client, int server, const std::stop_token& stop) {
  const int connection_index = connection_count_++;
  bool is_marked = false;
  bool awaits_commit = false;
  for (const int generation = generation_; generation == generation_ && !stop.stop_requested();) {
    std::array<pollfd, 2> sockets{{{client, POLLIN, 0}, {server, POLLIN, 0}}};
    if (poll(sockets.data(), connection_index < first_unstalled_index_ ? 0 : sockets.size(), poll_milliseconds) <= 0)
      continue;
    if (sockets[0].revents != 0) {
      std::string request = receive_bytes(client);
      if (const std::size_t offset = request.find(replaced_text_); offset != std::string::npos)
        request.replace(offset, replaced_text_.size(), replacement_);
      const char* marker = marker_;
      is_marked = marker != nullptr && (is_marked || request.contains(marker));
      awaits_commit = is_marked && request.contains("COMMIT") && marker_.exchange(nullptr) != nullptr;
      if (!send_bytes(request, server)) return;
    }
    if (sockets[1].revents == 0) continue;
    const std::string response = receive_bytes(server);
    const std::int64_t remaining_bytes = bytes_until_drop_ > 0 ? bytes_until_drop_.fetch_sub(std::ssize(response)) : 0;
    if (awaits_commit || (remaining_bytes > 0 && remaining_bytes <= std::ssize(response))) {
      ++drop_count_;
      return;
    }
    if (!send_bytes(response, client)) return;
  }
}

int find_free_port() {
  int port = 0;
  close(listen_on_free_port(port));
  return port;
}

}  // namespace penstock::testing
