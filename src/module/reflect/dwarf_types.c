/* Reads types from DWARF. NVRTC writes DWARF 2 for code that it has lowered to C, and g++ writes the standard C++
 * forms. */
#include "module/reflect/dwarf_types.h"

#include "base/error.h"
#include "base/heap.h"
#include "module/reflect/demangle.h"

#include <dwarf.h>

static peri_status read_members(type_graph *self, Dwarf_Die *die, int64_t base_bits, type_node *into);

static bool starts_with(slice name, const char *prefix) {
  return name.length >= strlen(prefix) && memcmp(name.data, prefix, strlen(prefix)) == 0;
}

static bool is_named(slice name, const char *whole) { return name.length == strlen(whole) && starts_with(name, whole); }

slice die_name(Dwarf_Die *die) {
  const char *name = dwarf_diename(die);
  return demangle_last_name(name ? name : "");
}

static int64_t number(Dwarf_Die *die, unsigned attribute_name, int64_t fallback) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr_integrate(die, attribute_name, &attribute), &value) == 0 ? (int64_t)value
                                                                                             : fallback;
}

/* False if the entry has no type, which means void. */
static bool follow_type(Dwarf_Die *die, Dwarf_Die *out) {
  Dwarf_Attribute attribute;
  return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), out) != NULL;
}

static type_node *node_add(type_graph *self) {
  type_node *node = heap_alloc(sizeof *node);
  if (!node) return NULL;
  node->name.data = "";
  node->next = self->nodes;
  self->nodes = node;
  return node;
}

peri_status member_add(member_list *self, type_member member) {
  type_member *items = heap_resize(self->items, ((size_t)self->count + 1) * sizeof member);
  if (!items) return PERI_OUT_OF_MEMORY;
  self->items = items;
  items[self->count++] = member;
  return PERI_OK;
}

static void read_scalar(Dwarf_Die *die, type_node *node) {
  const int64_t encoding = number(die, DW_AT_encoding, 0);
  node->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  if (node->size > (int64_t)sizeof(int64_t)) return;
  if (encoding == DW_ATE_boolean) node->kind = TYPE_BOOL;
  if (encoding == DW_ATE_float && node->size >= (int64_t)sizeof(float)) node->kind = TYPE_FLOAT;
  if (node->is_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char || encoding == DW_ATE_UTF)
    node->kind = TYPE_INTEGER;
}

static peri_status read_enum(Dwarf_Die *die, type_node *node) {
  if (node->size < 1 || node->size > (int64_t)sizeof(int64_t)) return PERI_OK;
  node->kind = TYPE_ENUM;
  node->is_signed = true; /* Until a layout probe says otherwise. */
  const uint64_t mask = UINT64_MAX >> (64U - 8U * (unsigned)node->size);
  Dwarf_Die child;
  for (int end = dwarf_child(die, &child); !end; end = dwarf_siblingof(&child, &child)) {
    const uint64_t value = (uint64_t)number(&child, DW_AT_const_value, 0) & mask;
    TRY(member_add(&node->members, (type_member){.name = die_name(&child), .value = value}));
  }
  return PERI_OK;
}

/* One entry holds all the bounds of `T[2][3]`; here each gets a node. */
static peri_status read_bounds(type_graph *self, Dwarf_Die *bound, type_node *element, type_node *node) {
  node->kind = TYPE_ARRAY;
  node->length = number(bound, DW_AT_count, number(bound, DW_AT_upper_bound, -1) + 1);
  node->element = element;
  Dwarf_Die inner;
  if (dwarf_siblingof(bound, &inner) == 0) {
    node->element = node_add(self);
    if (!node->element) return PERI_OUT_OF_MEMORY;
    TRY(read_bounds(self, &inner, element, node->element));
  }
  node->size = node->length * node->element->size;
  return PERI_OK;
}

static peri_status read_array(type_graph *self, Dwarf_Die *die, type_node *node) {
  Dwarf_Die bound;
  type_node *element = NULL;
  bool is_const = false;
  TRY(type_of(self, die, &element, &is_const));
  return dwarf_child(die, &bound) == 0 ? read_bounds(self, &bound, element, node) : PERI_OK;
}

/* -1 for a virtual base, which has no fixed place. */
static int64_t member_bit_offset(Dwarf_Die *die, const type_node *type) {
  if (dwarf_hasattr(die, DW_AT_data_bit_offset)) return number(die, DW_AT_data_bit_offset, -1);
  Dwarf_Attribute attribute;
  int64_t bytes = 0;
  if (dwarf_attr(die, DW_AT_data_member_location, &attribute)) {
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (dwarf_getlocation(&attribute, &steps, &count) != 0 || count != 1 || steps->atom != DW_OP_plus_uconst) return -1;
    bytes = (int64_t)steps->number;
  }
  if (!dwarf_hasattr(die, DW_AT_bit_offset)) return 8 * bytes;
  /* The older form counts from the most significant bit of a storage unit. */
  const int64_t unit_end = 8 * (bytes + number(die, DW_AT_byte_size, type->size));
  return unit_end - number(die, DW_AT_bit_offset, 0) - number(die, DW_AT_bit_size, 0);
}

static peri_status read_member(type_graph *self, Dwarf_Die *die, int64_t base_bits, type_node *into) {
  type_member member = {.name = die_name(die), .bit_size = number(die, DW_AT_bit_size, 0)};
  bool is_const = false;
  TRY(type_of(self, die, &member.type, &is_const));
  const int64_t offset = member_bit_offset(die, member.type);
  member.bit_offset = base_bits + offset;
  if (offset < 0 || starts_with(member.name, "_vptr") || starts_with(member.name, "__vptr")) {
    into->kind = TYPE_UNSUPPORTED;
    return PERI_OK;
  }
  Dwarf_Die base;
  if (dwarf_tag(die) == DW_TAG_inheritance || starts_with(member.name, "__b_")) {
    if (!follow_type(die, &base) || dwarf_peel_type(&base, &base) != 0) return PERI_OK;
    return read_members(self, &base, member.bit_offset, into);
  }
  if (member.bit_size == 8 * member.type->size && member.bit_offset % 8 == 0) member.bit_size = 0;
  /* An unnamed bit-field is padding. */
  return member.name.length || member.type->kind >= TYPE_STRUCT ? member_add(&into->members, member) : PERI_OK;
}

static peri_status read_members(type_graph *self, Dwarf_Die *die, int64_t base_bits, type_node *into) {
  Dwarf_Die child;
  for (int end = dwarf_child(die, &child); !end; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) && !dwarf_hasattr(&child, DW_AT_declaration))
      TRY(read_member(self, &child, base_bits, into));
  }
  return PERI_OK;
}

static peri_status read_record(type_graph *self, Dwarf_Die *die, type_node *node) {
  /* NVRTC calls an unnamed type __C and a number. */
  if (starts_with(node->name, "__C") && strspn(node->name.data + 3, "0123456789") == node->name.length - 3)
    node->name.length = 0;
  node->is_incomplete = node->size == 0;
  if (node->is_incomplete)
    node->kind = TYPE_VOID;
  else if (is_named(node->name, "__half"))
    node->kind = TYPE_FLOAT16;
  else if (is_named(node->name, "__nv_bfloat16"))
    node->kind = TYPE_BFLOAT16;
  else
    node->kind = dwarf_tag(die) == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT;
  return node->kind >= TYPE_STRUCT ? read_members(self, die, 0, node) : PERI_OK;
}

static peri_status read_node(type_graph *self, Dwarf_Die *die, type_node *node) {
  node->kind = TYPE_UNSUPPORTED;
  node->name = die_name(die);
  node->size = number(die, DW_AT_byte_size, 0);
  switch (dwarf_tag(die)) {
  case DW_TAG_base_type: read_scalar(die, node); return PERI_OK;
  case DW_TAG_enumeration_type: return read_enum(die, node);
  case DW_TAG_array_type: return read_array(self, die, node);
  case DW_TAG_structure_type:
  case DW_TAG_class_type:
  case DW_TAG_union_type: return read_record(self, die, node);
  case DW_TAG_pointer_type:
  case DW_TAG_reference_type:
    node->kind = TYPE_POINTER;
    node->size = sizeof(void *);
    return type_of(self, die, &node->element, &node->element_const);
  case DW_TAG_subroutine_type: node->name = demangle_last_name("function"); return PERI_OK;
  case DW_TAG_unspecified_type:
    if (is_named(node->name, "void")) node->kind = TYPE_VOID;
    return PERI_OK;
  default: return PERI_OK;
  }
}

static bool is_wrapper(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type;
}

/* An array is const when its elements are. */
static bool has_const_type(Dwarf_Die *owner) {
  Dwarf_Die die = *owner;
  while (follow_type(&die, &die) && (is_wrapper(dwarf_tag(&die)) || dwarf_tag(&die) == DW_TAG_array_type))
    if (dwarf_tag(&die) == DW_TAG_const_type) return true;
  return false;
}

peri_status type_of(type_graph *self, Dwarf_Die *owner, type_node **out, bool *is_const) {
  *is_const = has_const_type(owner);
  Dwarf_Die die = *owner;
  slice alias = {"", 0};
  bool found = false;
  /* Only its typedef tells a texture from an integer, so that one gets a node of its own, and names it. */
  Dwarf_Off texture = 0;
  while ((found = follow_type(&die, &die)) && is_wrapper(dwarf_tag(&die))) {
    if (texture || dwarf_tag(&die) != DW_TAG_typedef) continue;
    alias = die_name(&die);
    if (is_named(alias, "cudaTextureObject_t")) texture = dwarf_dieoffset(&die);
  }
  Dwarf_Off offset = texture;
  if (found && !texture) offset = dwarf_dieoffset(&die);
  *out = hashmap_get(&self->by_offset, &offset, sizeof offset);
  if (*out) return PERI_OK;
  *out = node_add(self);
  if (!*out) return PERI_OUT_OF_MEMORY;
  /* It goes into the map before its members are read, so that a struct may point to itself. */
  TRY(hashmap_put(&self->by_offset, &offset, sizeof offset, *out));
  if (!found) return PERI_OK;
  TRY(read_node(self, &die, *out));
  if (texture || !(*out)->name.length) (*out)->name = alias;
  return PERI_OK;
}

void type_graph_free(type_graph *self) {
  while (self->nodes) {
    type_node *node = self->nodes;
    self->nodes = node->next;
    heap_free(node->members.items);
    heap_free(node);
  }
  hashmap_free(&self->by_offset);
}

int member_shadow_count(const member_list *self, int index) {
  const slice name = self->items[index].name;
  int count = 0;
  for (int i = index + 1; i < self->count && name.length; i++) count += slice_equal(self->items[i].name, name);
  return count;
}

bool type_is_named_kind(const type_node *self) {
  return self->kind == TYPE_ENUM || self->kind == TYPE_STRUCT || self->kind == TYPE_UNION;
}
