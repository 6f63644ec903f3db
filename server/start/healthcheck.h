#pragma once

namespace dlc {

// The exit status for `llama-server healthcheck`: 0 if the server in this container is ready, else 1.
int healthcheck();

} // namespace dlc
