/* Compiles a kernel that was translated from Lua. Its one parameter is known, so it needs no debug build. */
#include "base/error.h"
#include "module/build.h"
#include "module/reflect/signature.h"

static peri_status build(const backend *compiler, const compile_request *request, artifact *out) {
  compile_request pass = *request;
  pass.names = (const char *[]){TRANSLATED_KERNEL};
  pass.name_count = 1;
  TRY(compile_once(compiler, &pass, out));
  signature_put(&out->parts[ARTIFACT_SIGNATURE], &(signature_entry){.attributes = {.kind = PERIX_KERNEL},
                                                                    .name = TRANSLATED_KERNEL,
                                                                    .identity = TRANSLATED_KERNEL,
                                                                    .symbol = out->parts[ARTIFACT_SYMBOLS].data,
                                                                    .lua_text = "",
                                                                    .sizes = {"", 0}});
  return strbuf_status(&out->parts[ARTIFACT_SIGNATURE]);
}

const builder translated_builder = {.name = "translated", .build = build};
