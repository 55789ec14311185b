/* Calls functions that verbsim has never heard of. With an argument, also one whose name does not
 * tell how it reports failure. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "library.h"

int main(int argc, char** argv) {
  void** devices = ibv_get_device_list(NULL);
  void* context = devices != NULL ? ibv_open_device(devices[0]) : NULL;
  if (context == NULL || ibv_query_weather(context) != EOPNOTSUPP) return 3;
  if (ibv_create_widget(context) != NULL || errno != EOPNOTSUPP) return 4;
  int (*found)(const void*) = NULL;
  *(void**)&found = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_query_weather");
  if (found == NULL || found(context) != EOPNOTSUPP) return 5;
  puts(ibv_weather_str(1));
  return argc > 1 && argv[1] != NULL ? ibv_frobnicate(context) : 0;
}
