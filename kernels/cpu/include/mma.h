// Empty, so that the error comes where a kernel uses wmma, and not from a source that only includes this.
namespace nvcuda {}
