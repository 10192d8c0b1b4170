find_package(Iconv REQUIRED)
saker_module(text PRIVATE Iconv::Iconv)
