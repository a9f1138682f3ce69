#pragma once

#include <memory>
#include <stop_token>

#include "connectors/postgres/endpoint.hpp"

struct pg_conn;

// Opens and configures libpq connections. Every connection to the target starts here.
namespace penstock::postgres {

using connection_handle = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

// Returns a connection with its default settings that stays on one server process for its lifetime.
// Throws precondition_error for a pooler in transaction or statement mode, before any setting is changed; also
// access_denied_error, missing_database_error, transient_error and user_error.
connection_handle open_connection(const endpoint& server, const std::stop_token& stop);

enum class commit_mode : bool { server_default, asynchronous };

// Sets UTC and the output formats that penstock parses, and disables the server's timeouts.
void apply_session_settings(pg_conn* connection, commit_mode mode);

}  // namespace penstock::postgres
