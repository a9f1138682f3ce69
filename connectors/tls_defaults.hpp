#pragma once

namespace penstock {

// Points OpenSSL at this machine's CA certificates, and away from the configuration file, unless the environment
// already names them. The paths compiled into the bundled library are those of the build machine.
// Modifies the environment, so it must run before any thread starts.
void set_tls_defaults();

}  // namespace penstock
