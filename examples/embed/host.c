/* A C program that embeds LuaJIT, shares its own buffer and stream with a script, and gets an array back.
 * Usage: host SCRIPT */
#include "buffer.h"

#include <lauxlib.h>
#include <lualib.h>
#include <perigee.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 64, COLUMNS = 128, COUNT = ROWS * COLUMNS, FRAMES = 3 };

static void fail(const char *message) {
  fprintf(stderr, "host: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(peri_status status) {
  if (status != PERI_OK) fail(peri_last_error());
}

static void call(lua_State *lua, int arguments) {
  if (lua_pcall(lua, arguments, 1, 0) != 0) fail(lua_tostring(lua, -1));
}

/* Runs the script with the array and the stream. That leaves its function for one frame on Lua's stack. */
static void start_script(lua_State *lua, const char *path, const peri_array *image, peri_stream *stream) {
  peri_token image_token = 0;
  peri_token stream_token = 0;
  if (luaL_loadfile(lua, path) != 0) fail(lua_tostring(lua, -1));
  check(peri_array_export(image, &image_token));
  check(peri_stream_export(stream, &stream_token));
  lua_pushnumber(lua, (lua_Number)image_token);
  lua_pushnumber(lua, (lua_Number)stream_token);
  call(lua, 2);
}

/* Has the script work on the image, and reads the array that it gives back. */
static void run_script(lua_State *lua, float gain, float sums[ROWS]) {
  lua_pushvalue(lua, -1);
  lua_pushnumber(lua, gain);
  call(lua, 1);
  peri_array result = {0};
  check(peri_array_import(&result, (peri_token)lua_tonumber(lua, -1)));
  lua_pop(lua, 1);

  peri_array_spec found = {0};
  check(peri_array_describe(&result, &found));
  if (found.dtype != PERI_FLOAT32) fail("the script must give float32");
  check(peri_array_read(&result, sums, ROWS * sizeof(float)));
  peri_array_release(&result);
}

static void run_frame(lua_State *lua, buffer *own, const peri_array *image, int frame) {
  static float pixels[COUNT];
  float sums[ROWS];
  void *address = NULL;
  const float gain = (float)frame + 1;
  for (int i = 0; i < COUNT; i++) pixels[i] = (float)(i % COLUMNS + frame);

  /* Perigee cannot see the host's own work, so these calls go around it. */
  check(peri_array_begin_use(image, own->stream, &address));
  buffer_copy(own, address, pixels);
  check(peri_array_end_use(image, own->stream));

  run_script(lua, gain, sums);

  check(peri_array_begin_use(image, own->stream, &address));
  buffer_copy(own, pixels, address);
  check(peri_array_end_use(image, own->stream));
  check(peri_stream_sync(own->stream));

  float sum = 0;
  for (int i = 0; i < COUNT; i++) {
    if (pixels[i] != gain * (float)(i % COLUMNS + frame)) fail("the script's work is not in the buffer");
    if (i < COLUMNS) sum += pixels[i];
  }
  for (int row = 0; row < ROWS; row++)
    if (sums[row] != sum) fail("the script's sums are wrong");
  printf("frame %d: each row sums to %.0f\n", frame, sum);
}

static void release_buffer(void *own) {
  buffer_free(own);
  puts("the buffer is the host's again");
}

int main(int count, char **arguments) {
  if (count != 2) fail("usage: host SCRIPT");
  buffer own;
  check(buffer_open(&own, COUNT * sizeof(float)));
  printf("sharing %s\n", own.on_gpu ? "a CUDA stream and device memory" : "host memory with the CPU back end");

  peri_array image = {0};
  const peri_array_spec spec = {.dtype = PERI_FLOAT32, .device = own.device, .rank = 2, .shape = {ROWS, COLUMNS}};
  check(peri_array_wrap(&image, &spec, own.data, NULL, PERI_WRAP_ASYNC, (peri_owner){release_buffer, &own}));

  lua_State *lua = luaL_newstate();
  if (!lua) fail("there is no memory for Lua");
  luaL_openlibs(lua);
  start_script(lua, arguments[1], &image, own.stream);
  for (int frame = 1; frame <= FRAMES; frame++) run_frame(lua, &own, &image, frame);

  lua_close(lua);
  peri_array_release(&image);
  check(peri_sync()); /* No view is left, so this calls release_buffer. */
  return EXIT_SUCCESS;
}
