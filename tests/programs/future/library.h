#pragma once

void** ibv_get_device_list(int* count);
void* ibv_open_device(void* device);
int ibv_query_weather(const void* context);
void* ibv_create_widget(const void* context);
int ibv_frobnicate(const void* context);
const char* ibv_weather_str(int weather);
