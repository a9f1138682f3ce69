#pragma once

#include <csignal>
#include <stop_token>
#include <thread>

#include <unistd.h>

namespace penstock {

// Turns SIGINT and SIGTERM into a request on `stop`. A second signal exits immediately, which is as safe as a crash.
// Must be called before any other thread starts, so that all threads inherit the signal mask.
inline void stop_on_signals(std::stop_source stop) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, source = std::move(stop)]() mutable {
    int signal_number = 0;
    sigwait(&signals, &signal_number);
    source.request_stop();
    sigwait(&signals, &signal_number);
    _exit(128 + signal_number);
  }).detach();
}

}  // namespace penstock
