# Writes OUTPUT, a C++ file that holds every manifest, case file and template below ROOT.
file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.json ${ROOT}/*.jinja)
set(entries "")
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"package/files.h\"

std::span<const kernelry::EmbeddedFile> kernelry::embedded_files() {
  static const EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
