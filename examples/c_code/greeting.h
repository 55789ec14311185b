// Stands for your existing C code. It knows nothing of verbsim.
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// Each returns the status of its completion, or a negated errno value.
int receive_greeting(const char* port, char* text, size_t room);
int send_greeting(const char* server, const char* port, const char* text);

#ifdef __cplusplus
}
#endif
