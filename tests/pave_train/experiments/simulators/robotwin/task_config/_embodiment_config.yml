arms: {file_path: ./assets/arms}
