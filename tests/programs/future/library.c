/* A libibverbs from the future. As in the real one, its functions follow private pointers that a
 * simulated object lacks. */
#include "library.h"

#include <stddef.h>

static const int* volatile provider;

static int follow(const void* object) { return object != NULL ? *provider : 0; }

void** ibv_get_device_list(int* count) {
  if (count != NULL) *count = 0;
  return NULL;
}
void* ibv_open_device(void* device) { return device; }
int ibv_query_weather(const void* context) { return follow(context); }
void* ibv_create_widget(const void* context) {
  return follow(context) != 0 ? NULL : (void*)context;
}
int ibv_frobnicate(const void* context) { return follow(context); }
const char* ibv_weather_str(int weather) { return weather != 0 ? "rain" : "sun"; }
