add_executable(chat main.cpp model.cpp)
target_link_libraries(chat PRIVATE lazuli::lazuli)
