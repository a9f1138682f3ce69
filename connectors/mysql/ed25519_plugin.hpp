#pragma once

struct MYSQL;

namespace penstock::mysql {

// Adds MariaDB's client_ed25519 authentication method to the client library, which does not have it. Call once for
// each process.
void register_ed25519_plugin(MYSQL* handle);

}  // namespace penstock::mysql
