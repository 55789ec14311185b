// Takes the port down and up again through <verbsim/ctl.h>.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <verbsim/ctl.h>

static const char* state_of(struct ibv_context* context) {
  struct ibv_port_attr port;
  if (ibv_query_port(context, 1, &port) != 0) return "unknown";
  return port.state == IBV_PORT_ACTIVE ? "PORT_ACTIVE" : "PORT_DOWN";
}

int main(void) {
  if (verbsim_ctl_inject("port-dwon") != -1 || strstr(verbsim_ctl_error(), "port-down") == NULL) {
    puts(verbsim_ctl_error());
    return 1;
  }
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  const long long id = verbsim_ctl_inject("port-down:host=0");
  const char* during = state_of(context);
  if (verbsim_ctl_fired(id) != 1 || strstr(verbsim_ctl_status(), "\"DOWN\"") == NULL) return 2;
  if (verbsim_ctl_clear(id + 1) != -1 || verbsim_ctl_clear(id) != 0) return 3;
  printf("%s, then %s\n", during, state_of(context));
  ibv_free_device_list(devices);
  return ibv_close_device(context);
}
